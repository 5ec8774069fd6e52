#include "backends/cuda/driver.h"

#include <camshaft/error.h>

#include "base/text.h"

namespace camshaft::cuda {
namespace {

std::string explain(const Driver& api, CUresult result) {
  const char* text = nullptr;
  api.cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", static_cast<int>(result));
}

/// One from before CUDA 12.3 is refused for the functions that it lacks.
const Driver* start_driver() {
  auto api = std::make_unique<Driver>();
  if (const CUresult result = api->cuInit(0); result != CUDA_SUCCESS) {
    throw Error("cannot start CUDA: " + explain(*api, result),
                result == CUDA_ERROR_NO_DEVICE ? "check CUDA_VISIBLE_DEVICES, or use the CPU" : kDriverRemedy);
  }
  return api.release();  // Never destroyed: engines may be released while the process ends.
}

}  // namespace

const Driver& driver() {
  static const Driver* const api = start_driver();
  return *api;
}

int driver_version() {
  int version = 0;
  expect(driver().cuDriverGetVersion(&version), "query the driver");
  return version;
}

std::unique_lock<std::recursive_mutex> exclude_recordings() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

void fail_driver(CUresult result, std::string_view action) {
  throw Error(fmt::format("cannot {}: {}", action, explain(driver(), result)),
              result == CUDA_ERROR_OUT_OF_MEMORY ? "use smaller inputs or fp16, or free some GPU memory" : "");
}

}  // namespace camshaft::cuda
