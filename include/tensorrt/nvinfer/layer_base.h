// Tensors, and what all layers share. The network owns both.
#pragma once

#include <type_traits>

#include "../NvInferRuntimePlugin.h"
#include "layer_enums.h"

namespace nvinfer1 {

class ITensor : public INoCopy {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual void setDimensions(const Dims& dimensions) noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;
  virtual void setDimensionName(int32_t index, const char* name) noexcept = 0;
  /// What the engine binds it as, should it be an input or output.
  virtual void setType(DataType type) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
  virtual TensorFormats getAllowedFormats() const noexcept = 0;

  virtual bool setDynamicRange(float min, float max) noexcept = 0;
  virtual bool dynamicRangeIsSet() const noexcept = 0;
  virtual void resetDynamicRange() noexcept = 0;
  virtual float getDynamicRangeMin() const noexcept = 0;
  virtual float getDynamicRangeMax() const noexcept = 0;

  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  virtual bool isShapeTensor() const noexcept = 0;
  bool isExecutionTensor() const noexcept { return !isShapeTensor(); }

  CAMSHAFT_STORED(TensorLocation, Location, TensorLocation::kDEVICE);
  CAMSHAFT_STORED(bool, BroadcastAcrossBatch, false);
};

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

namespace detail {

class Network;
struct LayerState;

/// A setting by the name that the library knows it by. `Name` gives setName() and getName().
#define CAMSHAFT_SETTING(Type, Name, key)                           \
  void set##Name(const Type& value) noexcept { store(key, value); } \
  Type get##Name() const noexcept { return load<Type>(key); }

}  // namespace detail

/// A layer that a parser made has no settings of its own kind.
class ILayer : public INoCopy {
 public:
  ~ILayer() override = default;

  LayerType getType() const noexcept;
  void setName(const char* name) noexcept;
  const char* getName() const noexcept;
  void setMetadata(const char*) noexcept {}

  int32_t getNbInputs() const noexcept;
  ITensor* getInput(int32_t index) const noexcept;
  void setInput(int32_t index, ITensor& tensor) noexcept;
  int32_t getNbOutputs() const noexcept;
  ITensor* getOutput(int32_t index) const noexcept;

  void setPrecision(DataType dataType) noexcept;
  DataType getPrecision() const noexcept;
  bool precisionIsSet() const noexcept;
  void resetPrecision() noexcept;
  void setOutputType(int32_t index, DataType dataType) noexcept;
  DataType getOutputType(int32_t index) const noexcept;
  bool outputTypeIsSet(int32_t index) const noexcept;
  void resetOutputType(int32_t index) noexcept;

 protected:
  void store(const char* key, int64_t value) noexcept;
  void store(const char* key, double value) noexcept;
  void store(const char* key, const char* text) noexcept;
  void store(const char* key, const Dims& dims) noexcept;
  void store(const char* key, const Permutation& permutation) noexcept;
  void store(const char* key, const Weights& weights) noexcept;
  void store(const char* key, const float* values, int32_t count) noexcept;
  template <class T>
  typename std::enable_if<std::is_integral<T>::value || std::is_enum<T>::value>::type store(const char* key,
                                                                                            T value) noexcept {
    store(key, static_cast<int64_t>(value));
  }

  void read(const char* key, int64_t& value) const noexcept;
  void read(const char* key, double& value) const noexcept;
  void read(const char* key, const char*& text) const noexcept;
  void read(const char* key, Dims& dims) const noexcept;
  void read(const char* key, Permutation& permutation) const noexcept;
  void read(const char* key, Weights& weights) const noexcept;
  /// Gives how many there are, or -1 if they do not fit.
  int32_t read(const char* key, float* values, int32_t capacity) const noexcept;
  template <class T>
  T load(const char* key) const noexcept {
    using Number = typename std::conditional<std::is_floating_point<T>::value, double, int64_t>::type;
    typename std::conditional<std::is_arithmetic<T>::value || std::is_enum<T>::value, Number, T>::type value{};
    read(key, value);
    return static_cast<T>(value);
  }

  /// Null unless it is a plugin's layer.
  void* plugin() const noexcept;

 private:
  friend class INetworkDefinition;
  friend class ILoop;
  friend class detail::Network;
  detail::LayerState* state_ = nullptr;
};

}  // namespace nvinfer1
