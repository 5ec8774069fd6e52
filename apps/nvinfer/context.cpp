#include <map>

#include "adapting.h"
#include "tensorrt/driver.h"
#include "tensorrt/execution.h"

namespace nvinfer1::detail {
namespace {

class Context final : public IExecutionContext {
 public:
  Context(const ICudaEngine& owner, std::shared_ptr<core::BoundEngine> engine, ILogger& logger)
      : owner_(owner), reporter_(logger, this), execution_(std::move(engine)) {
    setErrorRecorder(owner.getErrorRecorder());
  }

  const ICudaEngine& getEngine() const noexcept override { return owner_; }
  void setName(const char* name) noexcept override { name_ = to_text(name); }
  const char* getName() const noexcept override { return name_.c_str(); }

  bool setOptimizationProfile(int32_t profile) noexcept override {
    return reporter_.succeeds([&] { execution_.set_profile(profile); });
  }
  int32_t getOptimizationProfile() const noexcept override { return execution_.profile(); }

  bool setInputShape(const char* name, const Dims& dims) noexcept override {
    return reporter_.succeeds([&] { execution_.set_input_shape(index_of(name), to_shape(dims)); });
  }
  bool setInputShapeBinding(int32_t binding, const int32_t* data) noexcept override {
    return reporter_.succeeds([&] {
      const int index = engine().index_of(binding);
      if (data == nullptr) throw Error("the shape's values are null");
      execution_.set_values(index, {data, data + camshaft::element_count(execution_.shape_of(index))});
    });
  }
  Dims getTensorShape(const char* name) const noexcept override {
    return reporter_.attempt(kNoDims, [&] { return to_dims(execution_.shape_of(index_of(name))); });
  }
  Dims getTensorStrides(const char* name) const noexcept override {
    return reporter_.attempt(kNoDims, [&] { return to_dims(execution_.strides_of(index_of(name))); });
  }
  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return reporter_.attempt(int64_t{-1}, [&] { return execution_.max_output_bytes(index_of(name)); });
  }
  int32_t inferShapes(int32_t capacity, const char** names) const noexcept override {
    int32_t count = 0;
    for (const int index : execution_.unshaped_inputs()) {
      if (count < capacity && names != nullptr) names[count] = engine().tensors()[index].name.c_str();
      ++count;
    }
    return count;
  }

  bool setTensorAddress(const char* name, void* data) noexcept override {
    return reporter_.succeeds([&] { execution_.set_address(index_of(name), data); });
  }
  void* getOutputTensorAddress(const char* name) const noexcept override {
    return reporter_.attempt<void*>(nullptr, [&] { return execution_.address_of(index_of(name)); });
  }
  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept override {
    return reporter_.succeeds([&] {
      const int index = index_of(name);
      const char* const lasting = engine().tensors()[index].name.c_str();
      const core::OutputAllocator adapted{[=](void* current, size_t bytes, size_t alignment, void* stream) {
                                            return allocator->reallocateOutputAsync(lasting, current, bytes, alignment,
                                                                                    static_cast<cudaStream_t>(stream));
                                          },
                                          [=](const Shape& shape) { allocator->notifyShape(lasting, to_dims(shape)); }};
      execution_.set_allocator(index, allocator != nullptr ? std::optional(adapted) : std::nullopt);
      allocators_[index] = allocator;
    });
  }
  IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    const auto found = allocators_.find(engine().find_binding(to_text(name)));
    return found != allocators_.end() ? found->second : nullptr;
  }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return reporter_.succeeds([&] { run(1, stream, getInputConsumedEvent()); });
  }
  bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return reporter_.succeeds([&] {
      if (bindings == nullptr) throw Error("the bindings are null");
      execution_.set_addresses(bindings + execution_.profile() * engine().tensors().size());
      run(batch, stream, consumed != nullptr ? *consumed : nullptr);
    });
  }
  bool execute(int32_t batch, void* const* bindings) noexcept override {
    return reporter_.succeeds([&] {
      if (bindings == nullptr) throw Error("the bindings are null");
      // From version 10 on, the bindings do not repeat for each profile.
      execution_.set_addresses(
          bindings + (CAMSHAFT_TENSORRT_INTERFACE < 10 ? execution_.profile() * engine().tensors().size() : 0));
      run(batch, nullptr, nullptr);
      execution_.synchronize();
    });
  }
  bool reportToProfiler() const noexcept override {
    return getProfiler() != nullptr && reporter_.succeeds([&] { report_times(); });
  }

 private:
  const core::BoundEngine& engine() const { return execution_.engine(); }
  int index_of(const char* name) const { return engine().index_of(name != nullptr ? name : ""); }

  void run(int32_t batch, cudaStream_t stream, cudaEvent_t consumed) {
    execution_.enqueue(stream, batch);
    if (getProfiler() != nullptr && getEnqueueEmitsProfile()) report_times();
    if (consumed != nullptr) core::record_event(consumed, stream);
  }

  void report_times() const {
    execution_.report_times(
        [&](const std::string& layer, float time) { getProfiler()->reportLayerTime(layer.c_str(), time); });
  }

  const ICudaEngine& owner_;
  Reporter reporter_;
  mutable core::Execution execution_;
  std::map<int, IOutputAllocator*> allocators_;
  std::string name_;
};

}  // namespace

IExecutionContext* make_context(const ICudaEngine& owner, std::shared_ptr<core::BoundEngine> engine, ILogger& logger) {
  return new Context(owner, std::move(engine), logger);
}

}  // namespace nvinfer1::detail
