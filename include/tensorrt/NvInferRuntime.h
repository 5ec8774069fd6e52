// Engines and their contexts, with the bindings of version 8 and the tensor names of version 10.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {

class ICudaEngine;
class IPluginFactory;

class IExecutionContext : public detail::Owned {
 public:
  virtual const ICudaEngine& getEngine() const noexcept = 0;
  virtual bool setOptimizationProfile(int32_t profileIndex) noexcept = 0;
  bool setOptimizationProfileAsync(int32_t profileIndex, cudaStream_t) noexcept {
    return setOptimizationProfile(profileIndex);
  }
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  virtual bool setInputShape(const char* tensorName, const Dims& dims) noexcept = 0;
  virtual Dims getTensorShape(const char* tensorName) const noexcept = 0;
  virtual Dims getTensorStrides(const char* tensorName) const noexcept = 0;
  virtual int64_t getMaxOutputSize(const char* tensorName) const noexcept = 0;
  /// How many inputs have no shape yet, with the names of the first ones.
  virtual int32_t inferShapes(int32_t nbMaxNames, const char** tensorNames) const noexcept = 0;
  bool allInputDimensionsSpecified() const noexcept { return inferShapes(0, nullptr) == 0; }
  bool allInputShapesSpecified() const noexcept { return allInputDimensionsSpecified(); }

  virtual bool setTensorAddress(const char* tensorName, void* data) noexcept = 0;
  bool setInputTensorAddress(const char* name, const void* data) noexcept {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(const char* name, void* data) noexcept { return setTensorAddress(name, data); }
  virtual void* getOutputTensorAddress(const char* tensorName) const noexcept = 0;
  const void* getTensorAddress(const char* name) const noexcept { return getOutputTensorAddress(name); }
  virtual bool setOutputAllocator(const char* tensorName, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(const char* tensorName) const noexcept = 0;

  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
  /// The profiler's times come from a second run of the same inputs.
  virtual bool reportToProfiler() const noexcept = 0;

  inline bool setBindingDimensions(int32_t bindingIndex, const Dims& dims) noexcept;
  inline Dims getBindingDimensions(int32_t bindingIndex) const noexcept;
  inline Dims getStrides(int32_t bindingIndex) const noexcept;
  virtual bool setInputShapeBinding(int32_t bindingIndex, const int32_t* data) noexcept = 0;
  /// `batchSize` counts only if the engine's batch is implicit.
  virtual bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* inputConsumed) noexcept = 0;
  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
    return enqueue(1, bindings, stream, inputConsumed);
  }
  virtual bool execute(int32_t batchSize, void* const* bindings) noexcept = 0;
  bool executeV2(void* const* bindings) noexcept { return execute(1, bindings); }

  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

  // A context brings its own memory and streams.
  void setDeviceMemory(void*) noexcept {}
  void setDeviceMemoryV2(void*, int64_t) noexcept {}
  size_t updateDeviceMemorySizeForShapes() noexcept { return 0; }
  void setAuxStreams(cudaStream_t*, int32_t) noexcept {}

  CAMSHAFT_STORED(IProfiler*, Profiler, nullptr);
  CAMSHAFT_STORED(bool, EnqueueEmitsProfile, true);
  CAMSHAFT_STORED(cudaEvent_t, InputConsumedEvent, nullptr);
  CAMSHAFT_STORED(bool, DebugSync, false);
  CAMSHAFT_STORED(size_t, PersistentCacheLimit, 0);
  CAMSHAFT_STORED(ProfilingVerbosity, NvtxVerbosity, ProfilingVerbosity::kLAYER_NAMES_ONLY);
  CAMSHAFT_STORED(IGpuAllocator*, TemporaryStorageAllocator, nullptr);
};

class IEngineInspector : public detail::Owned {
 public:
  /// Each text lasts until the next call.
  virtual const char* getLayerInformation(int32_t layerIndex, LayerInformationFormat format) const noexcept = 0;
  const char* getEngineInformation(LayerInformationFormat format) const noexcept {
    return getLayerInformation(-1, format);
  }

  CAMSHAFT_STORED(const IExecutionContext*, ExecutionContext, nullptr);
};

/// A binding's name serves wherever a tensor's does.
class ICudaEngine : public detail::Owned {
 public:
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy = ExecutionContextAllocationStrategy::kSTATIC) noexcept = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept { return createExecutionContext(); }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;

  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  virtual ProfilingVerbosity getProfilingVerbosity() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  size_t getDeviceMemorySize() const noexcept { return 0; }
  int64_t getDeviceMemorySizeV2() const noexcept { return 0; }
  size_t getDeviceMemorySizeForProfile(int32_t) const noexcept { return 0; }
  int64_t getDeviceMemorySizeForProfileV2(int32_t) const noexcept { return 0; }
  int32_t getNbAuxStreams() const noexcept { return 0; }

  virtual int32_t getNbIOTensors() const noexcept = 0;
  const char* getIOTensorName(int32_t index) const noexcept { return getBindingName(index); }
  virtual TensorIOMode getTensorIOMode(const char* tensorName) const noexcept = 0;
  virtual Dims getTensorShape(const char* tensorName) const noexcept = 0;
  virtual DataType getTensorDataType(const char* tensorName) const noexcept = 0;
  virtual TensorFormat getTensorFormat(const char* tensorName, int32_t profileIndex = 0) const noexcept = 0;
  virtual int32_t getTensorBytesPerComponent(const char* tensorName, int32_t profileIndex = 0) const noexcept = 0;
  int32_t getTensorComponentsPerElement(const char*, int32_t = 0) const noexcept { return 1; }
  int32_t getTensorVectorizedDim(const char*, int32_t = 0) const noexcept { return -1; }
  const char* getTensorFormatDesc(const char* name, int32_t = 0) const noexcept {
    return getTensorFormat(name) == TensorFormat::kLINEAR ? "Row major linear format" : "Channels-last format";
  }
  virtual bool isShapeInferenceIO(const char* tensorName) const noexcept = 0;
  TensorLocation getTensorLocation(const char* name) const noexcept {
    return isShapeInferenceIO(name) ? TensorLocation::kHOST : TensorLocation::kDEVICE;
  }
  virtual Dims getProfileShape(const char* tensorName, int32_t profileIndex,
                               OptProfileSelector select) const noexcept = 0;

  int32_t getNbBindings() const noexcept { return getNbIOTensors() * getNbOptimizationProfiles(); }
  virtual int32_t getBindingIndex(const char* name) const noexcept = 0;
  virtual const char* getBindingName(int32_t bindingIndex) const noexcept = 0;
  bool bindingIsInput(int32_t i) const noexcept { return getTensorIOMode(getBindingName(i)) == TensorIOMode::kINPUT; }
  Dims getBindingDimensions(int32_t i) const noexcept { return getTensorShape(getBindingName(i)); }
  DataType getBindingDataType(int32_t i) const noexcept { return getTensorDataType(getBindingName(i)); }
  TensorFormat getBindingFormat(int32_t i) const noexcept { return getTensorFormat(getBindingName(i)); }
  const char* getBindingFormatDesc(int32_t i) const noexcept { return getTensorFormatDesc(getBindingName(i)); }
  int32_t getBindingBytesPerComponent(int32_t i) const noexcept {
    return getTensorBytesPerComponent(getBindingName(i));
  }
  int32_t getBindingComponentsPerElement(int32_t) const noexcept { return 1; }
  int32_t getBindingVectorizedDim(int32_t) const noexcept { return -1; }
  bool isShapeBinding(int32_t i) const noexcept { return isShapeInferenceIO(getBindingName(i)); }
  bool isExecutionBinding(int32_t i) const noexcept { return !isShapeBinding(i); }
  TensorLocation getLocation(int32_t i) const noexcept { return getTensorLocation(getBindingName(i)); }
  Dims getProfileDimensions(int32_t i, int32_t profileIndex, OptProfileSelector select) const noexcept {
    return getProfileShape(getBindingName(i), profileIndex, select);
  }
};

bool IExecutionContext::setBindingDimensions(int32_t i, const Dims& dims) noexcept {
  return setInputShape(getEngine().getBindingName(i), dims);
}
Dims IExecutionContext::getBindingDimensions(int32_t i) const noexcept {
  return getTensorShape(getEngine().getBindingName(i));
}
Dims IExecutionContext::getStrides(int32_t i) const noexcept { return getTensorStrides(getEngine().getBindingName(i)); }

/// Engines go to the CUDA context that is current, or else to the first GPU, or with none to the CPU.
class IRuntime : public detail::Owned {
 public:
  virtual ICudaEngine* deserializeCudaEngine(const void* blob, size_t size,
                                             IPluginFactory* unused = nullptr) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
  int32_t getNbDLACores() const noexcept { return 0; }
  void setTemporaryDirectory(const char*) noexcept {}

  CAMSHAFT_STORED(int32_t, DLACore, -1);
  CAMSHAFT_STORED(int32_t, MaxThreads, 1);
  CAMSHAFT_STORED(IGpuAllocator*, GpuAllocator, nullptr);
  CAMSHAFT_STORED(bool, EngineHostCodeAllowed, false);
  CAMSHAFT_STORED(TempfileControlFlags, TempfileControlFlags, 0);
};

/// The engine keeps all of its weights, so any may change alone and none is ever missing.
class IRefitter : public detail::Owned {
 public:
  virtual bool setNamedWeights(const char* name, Weights weights,
                               TensorLocation location = TensorLocation::kHOST) noexcept = 0;
  virtual bool setWeights(const char* layerName, WeightsRole role, Weights weights) noexcept = 0;
  virtual int32_t getAllWeights(int32_t size, const char** weightsNames) noexcept = 0;
  int32_t getMissingWeights(int32_t, const char**) noexcept { return 0; }
  int32_t getMissing(int32_t, const char**, WeightsRole*) noexcept { return 0; }
  bool refitCudaEngine() noexcept { return refitCudaEngineAsync(nullptr); }
  virtual bool refitCudaEngineAsync(cudaStream_t stream) noexcept = 0;

  CAMSHAFT_STORED(int32_t, MaxThreads, 1);
};

IRuntime* createInferRuntime(ILogger& logger) noexcept;
IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept;

}  // namespace nvinfer1
