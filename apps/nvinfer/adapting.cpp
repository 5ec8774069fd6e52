#include "adapting.h"

#include <fmt/format.h>

#include <atomic>

namespace nvinfer1::detail {
namespace {

class HostMemory final : public IHostMemory {
 public:
  explicit HostMemory(std::string bytes) : bytes_(std::move(bytes)) {}
  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable std::string bytes_;
};

class StandardErrorLogger final : public ILogger {
 public:
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) camshaft::log_message(camshaft::LogLevel::kWarning, message);
  }
};

std::atomic<ILogger*>& latest_logger() {
  static StandardErrorLogger first;
  static std::atomic<ILogger*> logger = &first;
  return logger;
}

void require_rank(int64_t rank) {
  if (rank < 0 || rank > Dims::MAX_DIMS) throw Error(fmt::format("a Dims cannot have {} axes", rank));
}

}  // namespace

Dims to_dims(const Shape& shape) {
  require_rank(std::ssize(shape));
  Dims dims{static_cast<int32_t>(shape.size()), {}};
  for (size_t i = 0; i < shape.size(); ++i) {
    dims.d[i] = static_cast<DimExtent>(shape[i]);
    if (dims.d[i] != shape[i]) throw Error(fmt::format("a Dims of this version cannot hold {}", shape[i]));
  }
  return dims;
}

Shape to_shape(const Dims& dims) {
  require_rank(dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

void remember_logger(ILogger& logger) { latest_logger() = &logger; }

core::Log log_to(ILogger& logger) {
  return [&logger](camshaft::LogLevel level, const std::string& message) {
    logger.log(static_cast<ILogger::Severity>(static_cast<int>(level) + 1), message.c_str());
  };
}

void Reporter::report(const char* message) const {
  logger_.log(ILogger::Severity::kERROR, message);
  if (IErrorRecorder* recorder = owner_ != nullptr ? owner_->getErrorRecorder() : nullptr)
    recorder->reportError(ErrorCode::kUNSPECIFIED_ERROR, message);
}

IHostMemory* make_host_memory(std::string bytes) { return new HostMemory(std::move(bytes)); }

}  // namespace nvinfer1::detail

nvinfer1::ILogger* getLogger() noexcept { return nvinfer1::detail::latest_logger(); }
int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR; }
int32_t getInferLibMinorVersion() noexcept { return NV_TENSORRT_MINOR; }
int32_t getInferLibPatchVersion() noexcept { return NV_TENSORRT_PATCH; }
int32_t getInferLibBuildVersion() noexcept { return NV_TENSORRT_BUILD; }
