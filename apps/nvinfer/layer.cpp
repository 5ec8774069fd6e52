#include <fmt/format.h>

#include <algorithm>

#include "network.h"
#include "plugins.h"

namespace nvinfer1 {
namespace {

namespace core = detail::core;
using camshaft::Ints;
using detail::LayerState;

template <class Make>
void store_setting(const LayerState& state, const char* key, const Make& make) {
  if (!state.network.reporter().succeeds([&] { state.network.definition().set(state.layer, key, make()); }))
    state.layer.lost_change = key;
}

/// `use` is not called if the layer lacks the setting.
template <class T, class Use>
void read_setting(const LayerState& state, const char* key, const Use& use) {
  if (!state.layer.node && !state.layer.settings.contains(key)) return;
  state.network.reporter().succeeds([&] { use(std::get<T>(state.layer.setting(key))); });
}

std::string gate_key(std::string_view kind, int32_t layer, RNNGateType gate, bool is_w) {
  return fmt::format("{} {} {} {}", kind, is_w ? 'w' : 'r', layer, static_cast<int>(gate));
}

}  // namespace

LayerType ILayer::getType() const noexcept { return state_->layer.type; }
void ILayer::setName(const char* name) noexcept { state_->layer.name = detail::to_text(name); }
const char* ILayer::getName() const noexcept { return state_->layer.name.c_str(); }

int32_t ILayer::getNbInputs() const noexcept { return static_cast<int32_t>(state_->layer.inputs.size()); }
int32_t ILayer::getNbOutputs() const noexcept { return static_cast<int32_t>(state_->layer.outputs.size()); }
ITensor* ILayer::getInput(int32_t index) const noexcept { return state_->network.wrap_at(state_->layer.inputs, index); }
ITensor* ILayer::getOutput(int32_t index) const noexcept {
  return state_->network.wrap_at(state_->layer.outputs, index);
}

void ILayer::setInput(int32_t index, ITensor& tensor) noexcept {
  core::Network& definition = state_->network.definition();
  if (!state_->network.reporter().succeeds(
          [&] { definition.set_input(state_->layer, index, detail::Network::unwrap(tensor)); }))
    state_->layer.lost_change = "input";
}

void ILayer::setPrecision(DataType type) noexcept {
  state_->network.reporter().succeeds([&] { state_->layer.precision = core::dtype_of(type); });
}
DataType ILayer::getPrecision() const noexcept {
  return core::data_type_of(state_->layer.precision.value_or(camshaft::DType::kFloat32));
}
bool ILayer::precisionIsSet() const noexcept { return state_->layer.precision.has_value(); }
void ILayer::resetPrecision() noexcept { state_->layer.precision.reset(); }

void ILayer::setOutputType(int32_t index, DataType type) noexcept {
  state_->network.reporter().succeeds(
      [&] { state_->network.definition().set_output_type(state_->layer, index, core::dtype_of(type)); });
}

DataType ILayer::getOutputType(int32_t index) const noexcept {
  if (outputTypeIsSet(index)) return core::data_type_of(state_->layer.output_types.at(index));
  return getOutput(index) != nullptr ? getOutput(index)->getType() : DataType::kFLOAT;
}

bool ILayer::outputTypeIsSet(int32_t index) const noexcept { return state_->layer.output_types.contains(index); }

void ILayer::resetOutputType(int32_t index) noexcept {
  state_->network.reporter().succeeds(
      [&] { state_->network.definition().set_output_type(state_->layer, index, std::nullopt); });
}

void ILayer::store(const char* key, int64_t value) noexcept {
  store_setting(*state_, key, [&] { return value; });
}
void ILayer::store(const char* key, double value) noexcept {
  store_setting(*state_, key, [&] { return value; });
}
void ILayer::store(const char* key, const char* text) noexcept {
  store_setting(*state_, key, [&] { return detail::to_text(text); });
}
void ILayer::store(const char* key, const Dims& dims) noexcept {
  store_setting(*state_, key, [&] { return detail::to_shape(dims); });
}
void ILayer::store(const char* key, const Weights& weights) noexcept {
  store_setting(*state_, key, [&] { return detail::to_tensor(weights); });
}
void ILayer::store(const char* key, const Permutation& permutation) noexcept {
  store_setting(*state_, key, [&] { return Ints(std::begin(permutation.order), std::end(permutation.order)); });
}
void ILayer::store(const char* key, const float* values, int32_t count) noexcept {
  store_setting(*state_, key,
                [&] { return std::vector<double>(values, values + (values != nullptr ? std::max(count, 0) : 0)); });
}

void ILayer::read(const char* key, int64_t& value) const noexcept {
  read_setting<int64_t>(*state_, key, [&](int64_t x) { value = x; });
}
void ILayer::read(const char* key, double& value) const noexcept {
  read_setting<double>(*state_, key, [&](double x) { value = x; });
}
void ILayer::read(const char* key, const char*& text) const noexcept {
  read_setting<std::string>(*state_, key, [&](const std::string& x) { text = x.c_str(); });
}
void ILayer::read(const char* key, Dims& dims) const noexcept {
  dims = detail::kNoDims;
  read_setting<Ints>(*state_, key, [&](const Ints& x) { dims = detail::to_dims(x); });
}
void ILayer::read(const char* key, Permutation& permutation) const noexcept {
  read_setting<Ints>(*state_, key, [&](const Ints& x) { std::ranges::copy(x, permutation.order); });
}
void ILayer::read(const char* key, Weights& weights) const noexcept {
  read_setting<camshaft::Tensor>(*state_, key, [&](const camshaft::Tensor& x) {
    weights = {core::data_type_of(x.dtype()), x.data(), x.element_count()};
  });
}
int32_t ILayer::read(const char* key, float* values, int32_t capacity) const noexcept {
  int32_t count = -1;
  read_setting<std::vector<double>>(*state_, key, [&](const std::vector<double>& x) {
    if (values != nullptr && capacity < std::ssize(x)) return;
    if (values != nullptr) std::ranges::copy(x, values);
    count = static_cast<int32_t>(x.size());
  });
  return count;
}

void* ILayer::plugin() const noexcept {
  const auto* adapter = dynamic_cast<const detail::PluginAdapter*>(state_->layer.plugin.get());
  return adapter != nullptr ? adapter->adapted() : nullptr;
}

void IRNNv2Layer::setWeightsForGate(int32_t layer, RNNGateType gate, bool is_w, Weights weights) noexcept {
  store(gate_key("weights", layer, gate, is_w).c_str(), weights);
}

void IRNNv2Layer::setBiasForGate(int32_t layer, RNNGateType gate, bool is_w, Weights bias) noexcept {
  store(gate_key("bias", layer, gate, is_w).c_str(), bias);
}

}  // namespace nvinfer1
