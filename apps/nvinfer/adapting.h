// What all of libnvinfer's classes share in putting src/tensorrt behind TensorRT's headers.
#pragma once

#include <NvInfer.h>

#include <memory>
#include <string>

#include "tensorrt/basics.h"

namespace camshaft::tensorrt {
class BoundEngine;
}

namespace nvinfer1::detail {

namespace core = camshaft::tensorrt;
using camshaft::Error;
using camshaft::Shape;

inline constexpr Dims kNoDims{-1, {}};

/// Each fails for a rank beyond Dims::MAX_DIMS.
Dims to_dims(const Shape& shape);
Shape to_shape(const Dims& dims);
/// Null is empty.
inline std::string to_text(const char* text) { return text != nullptr ? text : ""; }
/// It refers to their memory.
inline camshaft::Tensor to_tensor(const Weights& weights) {
  return core::weights_at(weights.values, weights.type, weights.count);
}

/// For getLogger().
void remember_logger(ILogger& logger);
core::Log log_to(ILogger& logger);

/// Turns failures into messages, since no exception may reach the program.
class Reporter {
 public:
  Reporter(ILogger& logger, const Owned* owner) : logger_(logger), owner_(owner) {}

  ILogger& logger() const { return logger_; }

  /// Gives what `work` does, or `failure`.
  template <class Result, class Work>
  Result attempt(Result failure, const Work& work) const noexcept {
    try {
      return work();
    } catch (const std::exception& error) {
      report(error.what());
      return failure;
    }
  }

  template <class Work>
  bool succeeds(const Work& work) const noexcept {
    return attempt(false, [&] { return work(), true; });
  }

 private:
  void report(const char* message) const;

  ILogger& logger_;
  const Owned* owner_;
};

IHostMemory* make_host_memory(std::string bytes);
ICudaEngine* make_engine(std::shared_ptr<core::BoundEngine> engine, ILogger& logger);
IExecutionContext* make_context(const ICudaEngine& owner, std::shared_ptr<core::BoundEngine> engine, ILogger& logger);
core::BoundEngine& bound_engine_of(ICudaEngine& engine);
core::BoundEngine& bound_engine_of(IRefitter& refitter);

}  // namespace nvinfer1::detail
