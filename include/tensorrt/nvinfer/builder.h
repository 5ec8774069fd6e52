// The builder and its settings.
#pragma once

#include "../NvInferRuntime.h"
#include "network.h"

namespace nvinfer1 {

class IInt8Calibrator : public IVersionedInterface {
 public:
  virtual int32_t getBatchSize() const noexcept = 0;
  virtual bool getBatch(void* bindings[], const char* names[], int32_t nbBindings) noexcept = 0;
  virtual const void* readCalibrationCache(size_t& length) noexcept = 0;
  virtual void writeCalibrationCache(const void* ptr, size_t length) noexcept = 0;
  virtual CalibrationAlgoType getAlgorithm() noexcept = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

class IProgressMonitor : public IVersionedInterface {
 public:
  virtual void phaseStart(const char* phaseName, const char* parentPhase, int32_t nbSteps) noexcept = 0;
  /// False cancels the build.
  virtual bool stepComplete(const char* phaseName, int32_t step) noexcept = 0;
  virtual void phaseFinish(const char* phaseName) noexcept = 0;
};

/// It lasts as long as its builder, or a config that it was added to.
class IOptimizationProfile : public INoCopy {
 public:
  virtual bool setDimensions(const char* inputName, OptProfileSelector select, const Dims& dims) noexcept = 0;
  virtual Dims getDimensions(const char* inputName, OptProfileSelector select) const noexcept = 0;
  virtual bool setShapeValues(const char* inputName, OptProfileSelector select, const int32_t* values,
                              int32_t nbValues) noexcept = 0;
  virtual bool setShapeValuesV2(const char* inputName, OptProfileSelector select, const int64_t* values,
                                int32_t nbValues) noexcept = 0;
  virtual bool isValid() const noexcept = 0;

  CAMSHAFT_STORED(float, ExtraMemoryTarget, 1);
};

/// Always empty, since Camshaft keeps its timings in its own plan cache.
class ITimingCache : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  bool combine(const ITimingCache&, bool) noexcept { return true; }
  bool reset() noexcept { return true; }
};

class IBuilderConfig : public detail::Owned {
 public:
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | detail::bit(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~detail::bit(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & detail::bit(flag)) != 0; }

  /// Gives its index, or -1 if it is not valid.
  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual const IOptimizationProfile* getCalibrationProfile() noexcept = 0;

  CAMSHAFT_STORED(BuilderFlags, Flags, detail::bit(BuilderFlag::kTF32));
  CAMSHAFT_STORED(int32_t, BuilderOptimizationLevel, 3);
  CAMSHAFT_STORED(IInt8Calibrator*, Int8Calibrator, nullptr);
  CAMSHAFT_STORED(IProgressMonitor*, ProgressMonitor, nullptr);
  CAMSHAFT_STORED(ProfilingVerbosity, ProfilingVerbosity, ProfilingVerbosity::kLAYER_NAMES_ONLY);

  // The rest are hints, which Camshaft does not need.
  CAMSHAFT_STORED(int32_t, AvgTimingIterations, 1);
  CAMSHAFT_STORED(int32_t, MinTimingIterations, 1);
  CAMSHAFT_STORED(int32_t, DLACore, -1);
  CAMSHAFT_STORED(DeviceType, DefaultDeviceType, DeviceType::kGPU);
  CAMSHAFT_STORED(EngineCapability, EngineCapability, EngineCapability::kSTANDARD);
  CAMSHAFT_STORED(HardwareCompatibilityLevel, HardwareCompatibilityLevel, HardwareCompatibilityLevel::kNONE);
  CAMSHAFT_STORED(RuntimePlatform, RuntimePlatform, RuntimePlatform::kSAME_AS_BUILD);
  CAMSHAFT_STORED(TilingOptimizationLevel, TilingOptimizationLevel, TilingOptimizationLevel::kNONE);
  CAMSHAFT_STORED(int64_t, L2LimitForTiling, -1);
  CAMSHAFT_STORED(int32_t, MaxAuxStreams, -1);
  CAMSHAFT_STORED(int32_t, MaxNbTactics, -1);
  CAMSHAFT_STORED(cudaStream_t, ProfileStream, nullptr);
  CAMSHAFT_STORED(TacticSources, TacticSources,
                  detail::bit(TacticSource::kEDGE_MASK_CONVOLUTIONS) | detail::bit(TacticSource::kJIT_CONVOLUTIONS));
  CAMSHAFT_STORED(QuantizationFlags, QuantizationFlags, 0);

 public:
  void setQuantizationFlag(QuantizationFlag flag) noexcept {
    setQuantizationFlags(getQuantizationFlags() | detail::bit(flag));
  }
  void setMemoryPoolLimit(MemoryPoolType pool, size_t size) noexcept {
    pool_limits_[static_cast<size_t>(pool) % kPools] = size;
  }
  size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept {
    return pool_limits_[static_cast<size_t>(pool) % kPools];
  }
  void setMaxWorkspaceSize(size_t size) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, size); }
  size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }
  void setPreviewFeature(PreviewFeature feature, bool enable) noexcept {
    previews_ = enable ? previews_ | detail::bit(feature) : previews_ & ~detail::bit(feature);
  }
  bool getPreviewFeature(PreviewFeature feature) const noexcept { return (previews_ & detail::bit(feature)) != 0; }
  void setDeviceType(const ILayer*, DeviceType) noexcept {}
  DeviceType getDeviceType(const ILayer*) const noexcept { return DeviceType::kGPU; }
  bool canRunOnDLA(const ILayer*) const noexcept { return false; }
  virtual ITimingCache* createTimingCache(const void* blob, size_t size) const noexcept = 0;
  bool setTimingCache(const ITimingCache&, bool) noexcept { return true; }
  virtual const ITimingCache* getTimingCache() const noexcept = 0;

 private:
  static constexpr size_t kPools = 6;
  size_t pool_limits_[kPools] = {};
  uint32_t previews_ = 0;
};

class IBuilder : public detail::Owned {
 public:
  /// In version 8, the batch is implicit unless the flags have kEXPLICIT_BATCH.
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                              IStreamWriter& writer) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }

  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }

  CAMSHAFT_STORED(int32_t, MaxBatchSize, 1);
  CAMSHAFT_STORED(int32_t, MaxThreads, 1);
  CAMSHAFT_STORED(IGpuAllocator*, GpuAllocator, nullptr);
};

IBuilder* createInferBuilder(ILogger& logger) noexcept;

inline IPluginRegistry* getBuilderPluginRegistry(EngineCapability) noexcept { return ::getPluginRegistry(); }

}  // namespace nvinfer1
