// NVRTC, and the kernels that it makes.
#pragma once

#include <mutex>
#include <string>

#include "backends/cuda/gpu.h"
#include "plan/options.h"

namespace camshaft::cuda {

/// The NVRTC of CUDA `newest_cuda`, or else an older one, such as "13.0 (/usr/local/cuda/lib64/libnvrtc.so.13)". Fails
/// with what to install.
std::string describe_nvrtc(int newest_cuda);

/// One __global__ function: compiled, cached and loaded on demand. Thread-safe.
class DeviceFunction {
 public:
  /// All functions of one source are one object, so that identical layers compile once.
  static std::shared_ptr<DeviceFunction> of(std::string name, std::string source, int architecture);
  DeviceFunction(std::string name, std::string source, int architecture);

  /// Takes the code from `cache`, if one is given and has it, or else compiles it.
  void compile(PlanCache* cache);
  /// Has `cache` keep the code.
  void save(PlanCache& cache);
  /// Compiles if need be. The function is allowed as much dynamic shared memory as is asked for, and what
  /// arranger.h may add.
  CUfunction load(const Gpu& gpu, unsigned shared_bytes, bool needs_large_cache = false);

 private:
  struct Loaded {
    Owned<CUmodule> module;
    CUfunction function = nullptr;
    unsigned shared_bytes = 0;
    int carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
  };
  /// Of code that the NVRTC of this major version of CUDA made.
  std::string key(int cuda) const;
  /// Sets `cubin_` if it is empty and `cache` has code that the driver loads. Returns whether the cache has.
  bool recall(PlanCache& cache);
  void compile_if_absent();

  std::string name_;
  std::string source_;
  int architecture_;
  std::string fingerprint_;
  std::mutex mutex_;
  std::string cubin_;
  int cubin_cuda_ = 0;
  std::unordered_map<unsigned long long, Loaded> loaded_;  ///< By context.
};

}  // namespace camshaft::cuda
