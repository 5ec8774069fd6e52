#include "backends/cuda/toolkit.h"

#include <camshaft/error.h>

#include <algorithm>

#include "backends/cuda/gpu.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

int newest_cuda_of_driver() {
  try {
    return std::min(driver_version() / 1000, kNewestCuda);
  } catch (const Error&) {
    return kNewestCuda;  // Kernels can be compiled with no driver.
  }
}

}  // namespace

std::optional<int> newest_architecture() {
  try {
    std::optional<int> newest;
    for (int index = 0; index < count_gpus(); ++index) {
      newest = std::max(newest.value_or(0), describe_gpu(index).architecture);
    }
    return newest;
  } catch (const Error&) {
    return std::nullopt;
  }
}

int newest_cuda_for(std::optional<int> architecture) {
  static const int kOfDriver = newest_cuda_of_driver();
  return architecture ? std::min(architecture_of(*architecture).newest_cuda, kOfDriver) : kOfDriver;
}

SharedLibrary open_toolkit_library(std::string_view stem, std::string_view product, int newest_cuda) {
  std::vector<std::string> file_names;
  for (int cuda = newest_cuda; cuda >= kOldestCuda; --cuda) file_names.push_back(fmt::format("{}.so.{}", stem, cuda));
  return {file_names, install_remedy(product, newest_cuda)};
}

std::string install_remedy(std::string_view product, int cuda) {
  return fmt::format("install {} for CUDA {}: pip install \"camshaft[{}]\"", product, cuda,
                     cuda == kNewestCuda ? "cuda" : "cuda12");
}

}  // namespace camshaft::cuda
