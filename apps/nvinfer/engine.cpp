// The runtime, and the engines that it makes.
#include "adapting.h"
#include "tensorrt/bound_engine.h"
#include "tensorrt/driver.h"

namespace nvinfer1::detail {
namespace {

class Inspector final : public IEngineInspector {
 public:
  Inspector(std::shared_ptr<core::BoundEngine> engine, ILogger& logger)
      : engine_(std::move(engine)), reporter_(logger, this) {}

  const char* getLayerInformation(int32_t index, LayerInformationFormat format) const noexcept override {
    return reporter_.attempt<const char*>(nullptr, [&] {
      return (text_ = engine_->describe_layer(index, format == LayerInformationFormat::kJSON)).c_str();
    });
  }

 private:
  std::shared_ptr<core::BoundEngine> engine_;
  Reporter reporter_;
  mutable std::string text_;
};

class Engine final : public ICudaEngine {
 public:
  Engine(std::shared_ptr<core::BoundEngine> engine, ILogger& logger)
      : engine_(std::move(engine)), reporter_(logger, this) {}

  core::BoundEngine& bound() const { return *engine_; }

  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy) noexcept override {
    return reporter_.attempt<IExecutionContext*>(nullptr,
                                                 [&] { return make_context(*this, engine_, reporter_.logger()); });
  }
  IEngineInspector* createEngineInspector() const noexcept override {
    return new Inspector(engine_, reporter_.logger());
  }
  IHostMemory* serialize() const noexcept override {
    return reporter_.attempt<IHostMemory*>(nullptr, [&] { return make_host_memory(engine_->engine().to_bytes()); });
  }

  const char* getName() const noexcept override { return notes().name.c_str(); }
  int32_t getNbLayers() const noexcept override { return static_cast<int32_t>(engine_->layers().size()); }
  int32_t getNbOptimizationProfiles() const noexcept override { return engine_->profile_count(); }
  bool isRefittable() const noexcept override { return engine_->engine().build_options().refittable; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept override {
    return static_cast<ProfilingVerbosity>(notes().profiling_verbosity);
  }
  bool hasImplicitBatchDimension() const noexcept override { return notes().max_batch > 0; }
  int32_t getMaxBatchSize() const noexcept override { return std::max(static_cast<int32_t>(notes().max_batch), 1); }

  int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(engine_->tensors().size()); }
  int32_t getBindingIndex(const char* name) const noexcept override { return engine_->find_binding(to_text(name)); }
  const char* getBindingName(int32_t binding) const noexcept override {
    return reporter_.attempt<const char*>(
        nullptr, [&] { return engine_->index_of(binding), engine_->binding_names()[binding].c_str(); });
  }

  TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    if (getBindingIndex(name) < 0) return TensorIOMode::kNONE;
    return tensor(name).is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
  }
  Dims getTensorShape(const char* name) const noexcept override {
    return reporter_.attempt(kNoDims, [&] { return to_dims(tensor(name).shape); });
  }
  DataType getTensorDataType(const char* name) const noexcept override {
    return reporter_.attempt(DataType::kFLOAT, [&] { return core::data_type_of(tensor(name).dtype); });
  }
  int32_t getTensorBytesPerComponent(const char* name, int32_t) const noexcept override {
    return reporter_.attempt(-1, [&] { return static_cast<int32_t>(size_of(tensor(name).dtype)); });
  }
  TensorFormat getTensorFormat(const char* name, int32_t) const noexcept override {
    return reporter_.attempt(TensorFormat::kLINEAR, [&] { return tensor(name).format; });
  }
  bool isShapeInferenceIO(const char* name) const noexcept override {
    return reporter_.attempt(false, [&] { return tensor(name).is_shape_input; });
  }
  Dims getProfileShape(const char* name, int32_t profile, OptProfileSelector select) const noexcept override {
    return reporter_.attempt(kNoDims, [&] {
      return to_dims(engine_->shape_bounds(engine_->index_of(to_text(name)), profile).at(static_cast<size_t>(select)));
    });
  }

 private:
  const core::EngineNotes& notes() const { return engine_->notes(); }
  const core::BoundTensor& tensor(const char* name) const {
    return engine_->tensors()[engine_->index_of(to_text(name))];
  }

  std::shared_ptr<core::BoundEngine> engine_;
  Reporter reporter_;
};

template <class Read>
std::string read_all(const Read& read) {
  std::string bytes;
  std::string part(size_t{1} << 20, '\0');
  for (int64_t count = 0; (count = read(part.data(), std::ssize(part))) > 0;) bytes.append(part, 0, count);
  return bytes;
}

class Runtime final : public IRuntime {
 public:
  explicit Runtime(ILogger& logger) : reporter_(logger, this) {}

  ILogger* getLogger() const noexcept override { return &reporter_.logger(); }

  ICudaEngine* deserializeCudaEngine(const void* blob, size_t size, IPluginFactory*) noexcept override {
    return load({static_cast<const char*>(blob), blob != nullptr ? size : 0});
  }
  ICudaEngine* deserializeCudaEngine(IStreamReader& reader) override {
    return load(read_all([&](void* to, int64_t size) { return reader.read(to, size); }));
  }
  ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) override {
    return load(read_all([&](void* to, int64_t size) { return reader.read(to, size, nullptr); }));
  }

 private:
  ICudaEngine* load(std::string_view bytes) const {
    ILogger& logger = reporter_.logger();
    return reporter_.attempt<ICudaEngine*>(nullptr, [&] {
      auto bound =
          std::make_shared<core::BoundEngine>(core::BoundEngine::load(bytes, core::current_gpu()), log_to(logger));
      for (const core::BoundTensor& tensor : bound->tensors()) {
        if (CAMSHAFT_TENSORRT_INTERFACE < 10 && tensor.dtype == camshaft::DType::kInt64) {
          log_to(logger)(
              camshaft::LogLevel::kWarning,
              "\"" + tensor.name + "\" is bound as int64, where an engine of this interface's builder has int32");
        }
      }
      ICudaEngine* const engine = make_engine(std::move(bound), logger);
      engine->setErrorRecorder(getErrorRecorder());
      return engine;
    });
  }

  Reporter reporter_;
};

}  // namespace

ICudaEngine* make_engine(std::shared_ptr<core::BoundEngine> engine, ILogger& logger) {
  return new Engine(std::move(engine), logger);
}
core::BoundEngine& bound_engine_of(ICudaEngine& engine) { return static_cast<Engine&>(engine).bound(); }

}  // namespace nvinfer1::detail

nvinfer1::IRuntime* nvinfer1::createInferRuntime(ILogger& logger) noexcept {
  detail::remember_logger(logger);
  return new detail::Runtime(logger);
}
