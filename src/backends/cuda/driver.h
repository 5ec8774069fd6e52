#pragma once

#include <cuda.h>

#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>

#include "backends/cuda/shared_library.h"

namespace camshaft::cuda {

inline constexpr const char* kDriverRemedy = "install NVIDIA's driver, release 580 or later, or use the CPU";

/// A suffix is written out where CUDA 12's and 13's headers give the plain name different meanings.
struct Driver {
  SharedLibrary library{{"libcuda.so.1"}, kDriverRemedy};
  CAMSHAFT_IMPORT(cuInit);
  CAMSHAFT_IMPORT(cuDriverGetVersion);
  CAMSHAFT_IMPORT(cuGetErrorString);
  CAMSHAFT_IMPORT(cuDeviceGet);
  CAMSHAFT_IMPORT(cuDeviceGetCount);
  CAMSHAFT_IMPORT(cuDeviceGetName);
  CAMSHAFT_IMPORT(cuDeviceGetAttribute);
  CAMSHAFT_IMPORT(cuDeviceTotalMem);
  CAMSHAFT_IMPORT(cuDevicePrimaryCtxRetain);
  CAMSHAFT_IMPORT(cuCtxGetCurrent);
  CAMSHAFT_IMPORT(cuCtxGetDevice);
  CAMSHAFT_IMPORT(cuCtxGetId);
  CAMSHAFT_IMPORT(cuCtxPushCurrent);
  CAMSHAFT_IMPORT(cuCtxPopCurrent);
  CAMSHAFT_IMPORT(cuMemAlloc);
  CAMSHAFT_IMPORT(cuMemFree);
  CAMSHAFT_IMPORT(cuMemGetInfo);
  CAMSHAFT_IMPORT(cuMemHostAlloc);
  CAMSHAFT_IMPORT(cuMemFreeHost);
  CAMSHAFT_IMPORT(cuMemcpyHtoDAsync);
  CAMSHAFT_IMPORT(cuMemcpyDtoHAsync);
  CAMSHAFT_IMPORT(cuMemcpyDtoDAsync);
  CAMSHAFT_IMPORT(cuMemsetD8Async);
  CAMSHAFT_IMPORT(cuPointerGetAttribute);
  CAMSHAFT_IMPORT(cuPointerGetAttributes);
  CAMSHAFT_IMPORT(cuModuleLoadData);
  CAMSHAFT_IMPORT(cuModuleUnload);
  CAMSHAFT_IMPORT(cuModuleGetFunction);
  CAMSHAFT_IMPORT(cuFuncSetAttribute);
  CAMSHAFT_IMPORT(cuLaunchKernelEx);
  CAMSHAFT_IMPORT(cuStreamCreate);
  CAMSHAFT_IMPORT(cuStreamDestroy);
  CAMSHAFT_IMPORT(cuStreamSynchronize);
  CAMSHAFT_IMPORT(cuStreamWaitEvent);
  CAMSHAFT_IMPORT(cuStreamGetId);
  CAMSHAFT_IMPORT(cuThreadExchangeStreamCaptureMode);
  CAMSHAFT_IMPORT(cuStreamBeginCaptureToGraph);
  CAMSHAFT_IMPORT(cuStreamEndCapture);
  CAMSHAFT_IMPORT(cuStreamGetCaptureInfo_v3);
  CAMSHAFT_IMPORT(cuEventCreate);
  CAMSHAFT_IMPORT(cuEventDestroy);
  CAMSHAFT_IMPORT(cuEventRecord);
  CAMSHAFT_IMPORT(cuEventSynchronize);
  CAMSHAFT_IMPORT(cuUserObjectCreate);
  CAMSHAFT_IMPORT(cuGraphRetainUserObject);
  CAMSHAFT_IMPORT(cuGraphCreate);
  CAMSHAFT_IMPORT(cuGraphAddKernelNode);
  CAMSHAFT_IMPORT(cuGraphDestroy);
  CAMSHAFT_IMPORT(cuGraphInstantiateWithFlags);
  CAMSHAFT_IMPORT(cuGraphLaunch);
  CAMSHAFT_IMPORT(cuGraphExecDestroy);
  CAMSHAFT_IMPORT(cuGraphAddDependencies_v2);
  CAMSHAFT_IMPORT(cuGraphExecKernelNodeSetParams);
  CAMSHAFT_IMPORT(cuGraphKernelNodeGetParams);
  CAMSHAFT_IMPORT(cuGraphKernelNodeSetAttribute);
  CAMSHAFT_IMPORT(cuGraphNodeGetType);
  CAMSHAFT_IMPORT(cuGraphNodeGetDependencies_v2);
  CAMSHAFT_IMPORT(cuTensorMapEncodeTiled);
  CAMSHAFT_IMPORT(cuTensorMapEncodeIm2col);
  /// Its second version takes the same arguments, and came with CUDA 12.8.
  decltype(&::cuEventElapsedTime) cuEventElapsedTime = library.find<decltype(&::cuEventElapsedTime)>(
      library.has("cuEventElapsedTime_v2") ? "cuEventElapsedTime_v2" : "cuEventElapsedTime");
};

/// Loads and starts the driver, or fails with what to install.
const Driver& driver();
/// The newest CUDA that it supports, such as 12040 for 12.4.
int driver_version();

[[noreturn]] void fail_driver(CUresult result, std::string_view action);
/// `action` completes "cannot ...".
inline void expect(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail_driver(result, action);
}

/// Held while a stream records, during every call into cuDNN or cuBLASLt, and while anything is freed or loaded. Those
/// may synchronize the device or touch a handle's last stream, which spoils a recording on another thread. It is the
/// innermost lock, and replaying a graph does not take it.
std::unique_lock<std::recursive_mutex> exclude_recordings();

/// Owns a handle of one of NVIDIA's libraries.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers and the libraries' are pointers.
inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace camshaft::cuda
