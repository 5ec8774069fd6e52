#pragma once

#include <deque>
#include <unordered_map>

#include "adapting.h"
#include "tensorrt/network.h"

namespace nvinfer1::detail {

struct LayerState {
  Network& network;
  core::Layer& layer;
};

/// It makes the program's object for each layer and tensor when that is first asked for.
class Network final : public INetworkDefinition {
 public:
  Network(NetworkDefinitionCreationFlags flags, ILogger& logger);
  ~Network() override;

  core::Network& definition() const { return definition_; }
  const Reporter& reporter() const { return reporter_; }
  /// Null gives null.
  ITensor* wrap(core::NetworkTensor* tensor) const;
  static core::NetworkTensor& unwrap(ITensor& tensor);

  void setName(const char* name) noexcept override { definition_.name = to_text(name); }
  const char* getName() const noexcept override { return definition_.name.c_str(); }
  NetworkDefinitionCreationFlags getFlags() const noexcept override { return definition_.options().flags; }
  bool hasImplicitBatchDimension() const noexcept override { return definition_.options().has_implicit_batch; }

  ITensor* addInput(const char* name, DataType type, const Dims& dimensions) noexcept override;
  void markOutput(ITensor& tensor) noexcept override;
  void unmarkOutput(ITensor& tensor) noexcept override { definition_.unmark_output(unwrap(tensor)); }
  bool setWeightsName(Weights weights, const char* name) noexcept override {
    return definition_.name_weights(weights.values, to_text(name));
  }

  int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(definition_.inputs().size()); }
  int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(definition_.outputs().size()); }
  int32_t getNbLayers() const noexcept override { return static_cast<int32_t>(definition_.layers().size()); }
  ITensor* getInput(int32_t index) const noexcept override { return wrap_at(definition_.inputs(), index); }
  ITensor* getOutput(int32_t index) const noexcept override { return wrap_at(definition_.outputs(), index); }
  ILayer* getLayer(int32_t index) const noexcept override;
  /// Null if the index is out of range.
  ITensor* wrap_at(const std::vector<core::NetworkTensor*>& tensors, int32_t index) const {
    return index >= 0 && index < std::ssize(tensors) ? wrap(tensors[index]) : nullptr;
  }

  IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t count, IPluginV2& plugin) noexcept override;
  IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t count, ITensor* const* shape_inputs, int32_t shape_count,
                              IPluginV3& plugin) noexcept override;
  ILoop* addLoop() noexcept override;

 private:
  class TensorObject;
  class LoopObject;

  bool adopt(ILayer* layer, LayerType type, ITensor* const* inputs, int32_t count) noexcept override;
  template <class Object>
  Object* attach(std::unique_ptr<Object> object, core::Layer& layer) const;

  Reporter reporter_;
  mutable core::Network definition_;
  mutable std::deque<LayerState> states_;
  mutable std::unordered_map<const core::Layer*, std::unique_ptr<ILayer>> layers_;
  mutable std::unordered_map<const core::NetworkTensor*, std::unique_ptr<TensorObject>> tensors_;
  std::vector<std::unique_ptr<LoopObject>> loops_;
};

}  // namespace nvinfer1::detail
