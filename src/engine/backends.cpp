#include "engine/backends.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include "backends/cpu/backend.h"
#include "base/log.h"

namespace camshaft {
namespace {

std::string folder_of_this_library() {
  Dl_info info{};
  const bool found = dladdr(reinterpret_cast<const void*>(&folder_of_this_library), &info) != 0;
  const std::string path = found ? info.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1);
}

const CudaModule* load_cuda_module() {
  const std::string path = folder_of_this_library() + "libcamshaft_cuda.so";
  // Never closed: memory and kernels that the module made may be released as late as the process's exit.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "camshaft_cuda_module") : nullptr;
  if (entry == nullptr) {
    throw Error(fmt::format("the CUDA back end cannot be opened: {}", dlerror()),
                "build Camshaft with CAMSHAFT_CUDA on, or use the device \"cpu\"");
  }
  return reinterpret_cast<const CudaModule* (*)()>(entry)();
}

bool machine_has_gpu() { return access("/dev/nvidiactl", F_OK) == 0; }

/// Calls `visit` with each GPU's index, until it returns true. Gives the first failure, of `visit` or the driver.
std::string try_each_gpu(const std::function<bool(int index)>& visit) {
  std::string first_failure;
  for (int index = 0, count = 1; index < count; ++index) {
    try {
      count = cuda_module().count_gpus();
      if (visit(index)) break;
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  return first_failure;
}

std::shared_ptr<Backend> open_best_backend(int threads) {
  std::shared_ptr<Backend> gpu;
  const std::string failure = try_each_gpu([&](int index) { return (gpu = cuda_module().open(index)) != nullptr; });
  if (gpu) return gpu;
  // Having no GPU is ordinary. Having one and not using it is worth a warning.
  log_message(machine_has_gpu() ? LogLevel::kWarning : LogLevel::kDebug,
              fmt::format("using the CPU, because no GPU is usable: {}", failure));
  return make_cpu_backend(threads);
}

}  // namespace

const CudaModule& cuda_module() {
  static const CudaModule* const module = load_cuda_module();
  return *module;
}

std::vector<DeviceInfo> usable_gpus() {
  std::vector<DeviceInfo> gpus;
  try_each_gpu([&](int index) {
    gpus.push_back({{Device::Kind::kCuda, index}, cuda_module().usable_name(index)});
    return false;
  });
  return gpus;
}

std::shared_ptr<Backend> open_backend(const RuntimeOptions& options) {
  if (options.threads < 0) {
    throw Error(fmt::format("the number of threads is {}", options.threads), "give 1 or more, or 0 for all processors");
  }
  if (options.architecture) return cuda_module().open_offline(*options.architecture);
  if (options.device) {
    return options.device->is_cpu() ? make_cpu_backend(options.threads) : cuda_module().open(options.device->index);
  }
  std::shared_ptr<Backend> backend = open_best_backend(options.threads);
  log_message(LogLevel::kInfo, fmt::format("using {} ({})", to_string(backend->device()), backend->device_name()));
  return backend;
}

}  // namespace camshaft
