#include "network.h"

#include "plugins.h"

namespace nvinfer1::detail {
namespace {

core::NetworkOptions options_for(NetworkDefinitionCreationFlags flags) {
  constexpr bool kIsVersion8 = CAMSHAFT_TENSORRT_INTERFACE < 10;
  return {.flags = flags,
          .has_implicit_batch = kIsVersion8 && !core::has_bit(flags, NetworkDefinitionCreationFlag::kEXPLICIT_BATCH),
          .shape_dtype = kIsVersion8 ? camshaft::DType::kInt32 : camshaft::DType::kInt64};
}

std::vector<core::NetworkTensor*> unwrap_all(ITensor* const* tensors, int32_t count) {
  std::vector<core::NetworkTensor*> all;
  for (int32_t i = 0; i < count; ++i) {
    if (tensors == nullptr || tensors[i] == nullptr) throw Error("one of the layer's inputs is null");
    all.push_back(&Network::unwrap(*tensors[i]));
  }
  return all;
}

}  // namespace

class Network::TensorObject final : public ITensor {
 public:
  TensorObject(const Network& network, core::NetworkTensor& tensor)
      : tensor(tensor), definition_(network.definition()), reporter_(network.reporter()) {}
  ~TensorObject() override = default;

  core::NetworkTensor& tensor;

  void setName(const char* name) noexcept override { tensor.name = to_text(name); }
  const char* getName() const noexcept override { return tensor.name.c_str(); }
  void setDimensions(const Dims& dims) noexcept override {
    reporter_.succeeds([&] { definition_.set_shape(tensor, to_shape(dims)); });
  }
  Dims getDimensions() const noexcept override {
    return reporter_.attempt(kNoDims, [&] {
      const std::optional<Shape> shape = definition_.shape_of(tensor);
      return shape ? to_dims(*shape) : kNoDims;
    });
  }
  void setDimensionName(int32_t axis, const char* name) noexcept override {
    reporter_.succeeds([&] { definition_.set_dimension_name(tensor, axis, to_text(name)); });
  }
  void setType(DataType type) noexcept override {
    reporter_.succeeds([&] { tensor.bound_dtype = core::dtype_of(type); });
  }
  DataType getType() const noexcept override {
    const DataType type =
        reporter_.attempt(DataType::kFLOAT, [&] { return core::data_type_of(definition_.dtype_of(tensor)); });
    return CAMSHAFT_TENSORRT_INTERFACE < 10 && type == DataType::kINT64 ? DataType::kINT32 : type;
  }
  void setAllowedFormats(TensorFormats formats) noexcept override { tensor.allowed_formats = formats; }
  TensorFormats getAllowedFormats() const noexcept override { return tensor.allowed_formats; }

  bool setDynamicRange(float min, float max) noexcept override { return tensor.dynamic_range.emplace(min, max), true; }
  bool dynamicRangeIsSet() const noexcept override { return tensor.dynamic_range.has_value(); }
  void resetDynamicRange() noexcept override { tensor.dynamic_range.reset(); }
  float getDynamicRangeMin() const noexcept override {
    return tensor.dynamic_range ? static_cast<float>(tensor.dynamic_range->first) : 0;
  }
  float getDynamicRangeMax() const noexcept override {
    return tensor.dynamic_range ? static_cast<float>(tensor.dynamic_range->second) : 0;
  }

  bool isNetworkInput() const noexcept override { return tensor.is_input(); }
  bool isNetworkOutput() const noexcept override { return definition_.is_output(tensor); }
  bool isShapeTensor() const noexcept override {
    return reporter_.attempt(false, [&] { return definition_.is_shape_tensor(tensor); });
  }

 private:
  core::Network& definition_;
  const Reporter& reporter_;
};

class Network::LoopObject final : public ILoop {
 public:
  explicit LoopObject(Network& network) : ILoop(network, network.definition().add_loop()) {}
  ~LoopObject() override = default;

  void setName(const char* name) noexcept override { name_ = to_text(name); }
  const char* getName() const noexcept override { return name_.c_str(); }

 private:
  std::string name_;
};

Network::Network(NetworkDefinitionCreationFlags flags, ILogger& logger)
    : reporter_(logger, this), definition_(options_for(flags)) {}
Network::~Network() = default;

ITensor* Network::wrap(core::NetworkTensor* tensor) const {
  if (tensor == nullptr) return nullptr;
  std::unique_ptr<TensorObject>& object = tensors_[tensor];
  if (!object) object = std::make_unique<TensorObject>(*this, *tensor);
  return object.get();
}

core::NetworkTensor& Network::unwrap(ITensor& tensor) { return static_cast<TensorObject&>(tensor).tensor; }

template <class Object>
Object* Network::attach(std::unique_ptr<Object> object, core::Layer& layer) const {
  Object* const attached = object.get();
  attached->state_ = &states_.emplace_back(LayerState{const_cast<Network&>(*this), layer});
  layers_[&layer] = std::move(object);
  return attached;
}

ITensor* Network::addInput(const char* name, DataType type, const Dims& dims) noexcept {
  return reporter_.attempt<ITensor*>(
      nullptr, [&] { return wrap(&definition_.add_input(to_text(name), core::dtype_of(type), to_shape(dims))); });
}

void Network::markOutput(ITensor& tensor) noexcept {
  reporter_.succeeds([&] { definition_.mark_output(unwrap(tensor)); });
}

ILayer* Network::getLayer(int32_t index) const noexcept {
  if (index < 0 || index >= getNbLayers()) return nullptr;
  core::Layer& layer = definition_.layers()[index];
  const auto found = layers_.find(&layer);
  return found != layers_.end() ? found->second.get() : attach(std::make_unique<ILayer>(), layer);
}

bool Network::adopt(ILayer* layer, LayerType type, ITensor* const* inputs, int32_t count) noexcept {
  std::unique_ptr<ILayer> owned(layer);
  return reporter_.succeeds([&] { attach(std::move(owned), definition_.add_layer(type, unwrap_all(inputs, count))); });
}

IPluginV2Layer* Network::addPluginV2(ITensor* const* inputs, int32_t count, IPluginV2& plugin) noexcept {
  return reporter_.attempt<IPluginV2Layer*>(nullptr, [&] {
    return attach(std::make_unique<IPluginV2Layer>(),
                  definition_.add_plugin(*borrow(plugin), unwrap_all(inputs, count)));
  });
}

IPluginV3Layer* Network::addPluginV3(ITensor* const* inputs, int32_t count, ITensor* const* shape_inputs,
                                     int32_t shape_count, IPluginV3& plugin) noexcept {
  return reporter_.attempt<IPluginV3Layer*>(nullptr, [&] {
    std::vector<core::NetworkTensor*> all = unwrap_all(inputs, count);
    for (core::NetworkTensor* shape : unwrap_all(shape_inputs, shape_count)) all.push_back(shape);
    return attach(std::make_unique<IPluginV3Layer>(),
                  definition_.add_plugin(*borrow(plugin), all, std::max(shape_count, 0)));
  });
}

ILoop* Network::addLoop() noexcept { return loops_.emplace_back(std::make_unique<LoopObject>(*this)).get(); }

}  // namespace nvinfer1::detail
