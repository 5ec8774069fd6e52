#include <algorithm>

#include "network.h"
#include "tensorrt/bound_engine.h"
#include "tensorrt/build.h"
#include "tensorrt/driver.h"

namespace nvinfer1::detail {
namespace {

class Profile final : public IOptimizationProfile, public std::enable_shared_from_this<Profile> {
 public:
  ~Profile() override = default;

  core::Profile bounds;

  bool setDimensions(const char* name, OptProfileSelector select, const Dims& dims) noexcept override {
    if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) return false;
    const Shape shape = to_shape(dims);
    return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
           set(bounds.shapes, name, select, shape);
  }
  Dims getDimensions(const char* name, OptProfileSelector select) const noexcept override {
    const auto found = bounds.shapes.find(to_text(name));
    return found != bounds.shapes.end() && is_known(select) ? to_dims(found->second[static_cast<size_t>(select)])
                                                            : kNoDims;
  }
  bool setShapeValues(const char* name, OptProfileSelector select, const int32_t* values,
                      int32_t count) noexcept override {
    return values != nullptr && count >= 0 && set(bounds.values, name, select, {values, values + count});
  }
  bool setShapeValuesV2(const char* name, OptProfileSelector select, const int64_t* values,
                        int32_t count) noexcept override {
    return values != nullptr && count >= 0 && set(bounds.values, name, select, {values, values + count});
  }
  bool isValid() const noexcept override {
    return std::ranges::all_of(bounds.shapes, [](const auto& entry) { return core::is_ordered(entry.second); });
  }

 private:
  static bool is_known(OptProfileSelector select) {
    return select >= OptProfileSelector::kMIN && select <= OptProfileSelector::kMAX;
  }

  static bool set(std::map<std::string, core::Bounds>& all, const char* name, OptProfileSelector select, Shape shape) {
    if (is_known(select)) all[to_text(name)][static_cast<size_t>(select)] = std::move(shape);
    return is_known(select);
  }
};

std::shared_ptr<const Profile> share(const IOptimizationProfile* profile) {
  return profile != nullptr && profile->isValid() ? static_cast<const Profile*>(profile)->shared_from_this() : nullptr;
}

class TimingCache final : public ITimingCache {
 public:
  IHostMemory* serialize() const noexcept override { return make_host_memory(""); }
};

core::Calibrator adapt(IInt8Calibrator& calibrator) {
  return {
      .takes_min_max = calibrator.getAlgorithm() == CalibrationAlgoType::kMINMAX_CALIBRATION,
      .batch_size = calibrator.getBatchSize(),
      .read_cache =
          [&] {
            size_t length = 0;
            const auto* cache = static_cast<const char*>(calibrator.readCalibrationCache(length));
            return cache != nullptr ? std::string(cache, length) : "";
          },
      .next_batch =
          [&](const std::vector<std::string>& inputs) {
            std::vector<const char*> names;
            for (const std::string& input : inputs) names.push_back(input.c_str());
            std::vector<void*> addresses(inputs.size());
            if (!calibrator.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size())))
              addresses.clear();
            return std::vector<const void*>(addresses.begin(), addresses.end());
          },
      .write_cache = [&](const std::string& cache) { calibrator.writeCalibrationCache(cache.data(), cache.size()); }};
}

core::ProgressMonitor adapt(IProgressMonitor& monitor) {
  return {[&](const std::string& phase, int64_t steps) {
            monitor.phaseStart(phase.c_str(), nullptr, static_cast<int32_t>(steps));
          },
          [&](const std::string& phase, int64_t step) {
            return monitor.stepComplete(phase.c_str(), static_cast<int32_t>(step));
          },
          [&](const std::string& phase) { monitor.phaseFinish(phase.c_str()); }};
}

class Config final : public IBuilderConfig {
 public:
  int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept override {
    if (!share(profile)) return -1;
    profiles_.push_back(share(profile));
    return getNbOptimizationProfiles() - 1;
  }
  int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(profiles_.size()); }
  bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept override {
    return (calibration_profile_ = share(profile)) != nullptr;
  }
  const IOptimizationProfile* getCalibrationProfile() noexcept override { return calibration_profile_.get(); }
  ITimingCache* createTimingCache(const void*, size_t) const noexcept override { return new TimingCache; }
  const ITimingCache* getTimingCache() const noexcept override { return &timing_cache_; }

  core::BuildSettings settings() const {
    core::BuildSettings settings{.flags = getFlags(),
                                 .optimization_level = getBuilderOptimizationLevel(),
                                 .profiling_verbosity = static_cast<int>(getProfilingVerbosity()),
                                 .narrows_int64 = CAMSHAFT_TENSORRT_INTERFACE < 10,
                                 .device = core::current_gpu()};
    for (const auto& profile : profiles_) settings.profiles.push_back(profile->bounds);
    if (calibration_profile_) settings.calibration_profile = calibration_profile_->bounds;
    if (getInt8Calibrator() != nullptr) settings.calibrator = adapt(*getInt8Calibrator());
    if (getProgressMonitor() != nullptr) settings.monitor = adapt(*getProgressMonitor());
    return settings;
  }

 private:
  std::vector<std::shared_ptr<const Profile>> profiles_;
  std::shared_ptr<const Profile> calibration_profile_;
  TimingCache timing_cache_;
};

class Builder final : public IBuilder {
 public:
  explicit Builder(ILogger& logger) : reporter_(logger, this) {}

  ILogger* getLogger() const noexcept override { return &reporter_.logger(); }
  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
    auto* const network = new Network(flags, reporter_.logger());
    network->setErrorRecorder(getErrorRecorder());
    return network;
  }
  IBuilderConfig* createBuilderConfig() noexcept override { return new Config; }
  IOptimizationProfile* createOptimizationProfile() noexcept override {
    return profiles_.emplace_back(std::make_shared<Profile>()).get();
  }

  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return reporter_.attempt<ICudaEngine*>(nullptr, [&] {
      return make_engine(std::make_shared<core::BoundEngine>(build(network, config), log_to(*getLogger())),
                         *getLogger());
    });
  }
  IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return reporter_.attempt<IHostMemory*>(nullptr,
                                           [&] { return make_host_memory(build(network, config).to_bytes()); });
  }
  bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                      IStreamWriter& writer) noexcept override {
    return reporter_.succeeds([&] {
      const std::string bytes = build(network, config).to_bytes();
      if (writer.write(bytes.data(), std::ssize(bytes)) != std::ssize(bytes))
        throw Error("the writer did not take the whole engine");
    });
  }

 private:
  camshaft::Engine build(INetworkDefinition& network, IBuilderConfig& config) const {
    core::BuildSettings settings = static_cast<Config&>(config).settings();
    settings.max_batch = getMaxBatchSize();
    settings.log = log_to(*getLogger());
    return core::build_network(static_cast<Network&>(network).definition(), settings);
  }

  Reporter reporter_;
  std::vector<std::shared_ptr<Profile>> profiles_;
};

}  // namespace
}  // namespace nvinfer1::detail

nvinfer1::IBuilder* nvinfer1::createInferBuilder(ILogger& logger) noexcept {
  detail::remember_logger(logger);
  return new detail::Builder(logger);
}
