#include "tensorrt/network.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/dtypes.h"
#include "tensorrt/layers/table.h"
#include "tensorrt/lowering.h"
#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {
namespace {

std::vector<ExtentSyntax> extents_of(const Shape& shape) {
  std::vector<ExtentSyntax> extents;
  for (const int64_t size : shape) {
    if (size < -1) throw Error(fmt::format("{} is not an extent", size), "give -1 for one that varies");
    extents.push_back({.number = size >= 0 ? std::optional(size) : std::nullopt});
  }
  return extents;
}

void require_input(const NetworkTensor& tensor) {
  if (tensor.is_input()) return;
  throw Error(fmt::format("the shape of \"{}\" follows from its layer", tensor.name), "change an input's shape");
}

/// The settings of a window have as many axes as the window, once that is known.
void fit_to_window(Layer& layer, size_t rank) {
  for (const auto& [name, fill] :
       {std::pair("stride_nd", 1), {"dilation_nd", 1}, {"pre_padding", 0}, {"post_padding", 0}}) {
    const auto found = layer.settings.find(name);
    if (found != layer.settings.end()) std::get<Ints>(found->second).resize(rank, fill);
  }
}

}  // namespace

const Setting& Layer::setting(std::string_view key) const {
  const auto found = settings.find(key);
  if (found != settings.end()) return found->second;
  throw Error(fmt::format("layer \"{}\" has no {}", name, key),
              node ? "read the ONNX node's attributes: a parsed layer keeps them to itself" : "set it first");
}

Network::Network(const NetworkOptions& options) : options_(options) {}
Network::~Network() = default;

bool Network::is_strongly_typed() const {
  return has_bit(options_.flags, nvinfer1::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
}

NetworkTensor& Network::add_tensor(std::string tensor_name, Layer* producer) {
  NetworkTensor& tensor = tensors_.emplace_back(NetworkTensor{.name = std::move(tensor_name), .producer = producer});
  own_tensors_.insert(&tensor);
  return tensor;
}

void Network::require_own(const NetworkTensor* tensor) const {
  if (tensor != nullptr && !own_tensors_.contains(tensor)) throw Error("the tensor belongs to another network");
}

NetworkTensor& Network::add_input(const std::string& input_name, DType dtype, const Shape& shape) {
  if (input_name.empty() || std::ranges::count(inputs_, input_name, &NetworkTensor::name) > 0)
    throw Error(fmt::format("an input cannot be named \"{}\"", input_name), "give each input a name of its own");
  TypeSyntax type{.dtype = dtype, .shape = extents_of(shape)};
  NetworkTensor& input = *inputs_.emplace_back(&add_tensor(input_name, nullptr));
  input.declared = std::move(type);
  return input;
}

void Network::add_outputs(Layer& layer, int count) {
  for (int i = 0; i < count; ++i)
    layer.outputs.push_back(&add_tensor(layer.name + (i == 0 ? "_output" : fmt::format("_output_{}", i)), &layer));
}

Layer& Network::add_layer(LayerType type, std::vector<NetworkTensor*> inputs) {
  for (const NetworkTensor* input : inputs) require_own(input);
  const LayerKind& kind = kind_of(type);
  Layer& layer = layers_.emplace_back(Layer{.type = type,
                                            .name = fmt::format("(Unnamed Layer* {}) [{}]", layers_.size(), kind.name),
                                            .inputs = std::move(inputs),
                                            .settings = kind.defaults});
  add_outputs(layer, kind.output_count);
  return layer;
}

Layer& Network::add_plugin(const Plugin& plugin, std::vector<NetworkTensor*> inputs, int shape_input_count) {
  std::shared_ptr<Plugin> clone = plugin.clone();
  Layer& layer = add_layer(clone->layer_type(), std::move(inputs));
  layer.settings["shape_input_count"] = int64_t{shape_input_count};
  add_outputs(layer, clone->output_count());
  layer.plugin = std::move(clone);
  return layer;
}

bool Network::is_output(const NetworkTensor& tensor) const { return std::ranges::count(outputs_, &tensor) > 0; }

void Network::mark_output(NetworkTensor& tensor) {
  require_own(&tensor);
  if (!is_output(tensor)) outputs_.push_back(&tensor);
}

void Network::unmark_output(NetworkTensor& tensor) { std::erase(outputs_, &tensor); }

void Network::set(Layer& layer, const std::string& key, Setting value) {
  if (layer.node) {
    throw Error(fmt::format("layer \"{}\" was parsed, so its {} cannot be set", layer.name, key),
                "edit the ONNX model, or add a layer in its place");
  }
  if (key == "kernel_size_nd" || key == "window_size_nd") fit_to_window(layer, std::get<Ints>(value).size());
  if (key == "shape" || key == "scales") layer.settings.erase(key == "shape" ? "scales" : "shape");
  if (key == "operation" && layer.type == LayerType::kRNN_V2 && layer.outputs.size() == 2 &&
      std::get<int64_t>(value) == static_cast<int64_t>(nvinfer1::RNNOperation::kLSTM)) {
    layer.outputs.push_back(&add_tensor(layer.name + "_output_2", &layer));
  }
  layer.settings[key] = std::move(value);
  if (lowering_) lowering_->forget(layer);
}

void Network::set_input(Layer& layer, int position, NetworkTensor& tensor) {
  constexpr int kMostOptionalInputs = 6;
  require_own(&tensor);
  if (position < 0 || position >= std::max<int64_t>(std::ssize(layer.inputs), kMostOptionalInputs))
    throw Error(fmt::format("layer \"{}\" has no input {}", layer.name, position));
  layer.inputs.resize(std::max<size_t>(layer.inputs.size(), position + 1));
  layer.inputs[position] = &tensor;
  if (lowering_) lowering_->forget(layer);
}

void Network::set_output_type(Layer& layer, int position, std::optional<DType> dtype) {
  if (position < 0 || position >= std::ssize(layer.outputs))
    throw Error(fmt::format("layer \"{}\" has no output {}", layer.name, position));
  layer.output_types.erase(position);
  if (dtype) layer.output_types[position] = *dtype;
  if (lowering_ && !layer.node) lowering_->forget(layer);
}

void Network::set_shape(NetworkTensor& input, const Shape& shape) {
  require_input(input);
  std::vector<ExtentSyntax> extents = extents_of(shape);
  const std::vector<ExtentSyntax> earlier = input.declared->shape.value_or(std::vector<ExtentSyntax>());
  for (size_t i = 0; i < std::min(extents.size(), earlier.size()); ++i) {
    if (!extents[i].number) extents[i].name = earlier[i].name;
  }
  input.declared->shape = std::move(extents);
  lowering_.reset();
}

void Network::set_dimension_name(NetworkTensor& input, int axis, const std::string& symbol) {
  require_input(input);
  if (!input.declared->shape || axis < 0 || axis >= std::ssize(*input.declared->shape))
    throw Error(fmt::format("\"{}\" has no axis {}", input.name, axis));
  (*input.declared->shape)[axis].name = symbol;
  lowering_.reset();
}

bool Network::name_weights(const void* values, const std::string& weights_name) {
  for (const Layer& layer : layers_) {
    for (const auto& [key, value] : layer.settings) {
      const auto* weights = std::get_if<Tensor>(&value);
      if (weights == nullptr || values == nullptr || weights->data() != values) continue;
      weight_names_[values] = weights_name;
      return true;
    }
  }
  return false;
}

Lowering& Network::lowering() {
  if (!lowering_) lowering_ = std::make_unique<Lowering>(*this, Lowering::Target{});
  return *lowering_;
}

std::optional<Shape> Network::shape_of(const NetworkTensor& tensor) {
  const Value value = lowering().value_of(tensor);
  Shape shape;
  if (value) {
    for (const Dim& dim : value.dims()) shape.push_back(dim.constant().value_or(-1));
    if (options_.has_implicit_batch) shape.erase(shape.begin());
    return shape;
  }
  if (!tensor.declared || !tensor.declared->shape) return std::nullopt;
  for (const ExtentSyntax& extent : *tensor.declared->shape) shape.push_back(extent.number.value_or(-1));
  return shape;
}

DType Network::dtype_of(const NetworkTensor& tensor) {
  return tensor.bound_dtype ? *tensor.bound_dtype : computed_dtype_of(tensor);
}

DType Network::computed_dtype_of(const NetworkTensor& tensor) {
  if (tensor.declared && tensor.declared->dtype) return *tensor.declared->dtype;
  const Value value = lowering().value_of(tensor);
  return value ? value.dtype() : DType::kFloat32;
}

bool Network::is_shape_tensor(const NetworkTensor& tensor) {
  return is_integer(dtype_of(tensor)) && lowering().decides_an_extent(tensor);
}

}  // namespace camshaft::tensorrt
