#pragma once

#include "backends/cuda/driver.h"

namespace camshaft::cuda {

/// A context that the program may destroy or reset at any time, and with it all that we made there. Its handles then
/// dangle, so the driver is asked instead about a small allocation that ends with the context.
class CudaContext {
 public:
  /// The calling thread's context if that is on `device`, and otherwise the primary one, as torch and CuPy take.
  static CudaContext on(CUdevice device);

  CUcontext handle() const { return handle_; }
  /// Unlike the handle, never reused.
  unsigned long long id() const { return witness_id_; }
  bool is_alive() const { return probe() == CUDA_SUCCESS; }
  void require_alive() const;

 private:
  explicit CudaContext(CUcontext handle);
  CUresult probe() const;

  CUcontext handle_;
  CUdeviceptr witness_ = 0;
  unsigned long long witness_id_ = 0;
};

/// Makes a context current for as long as it lives. Meanwhile this thread may allocate, free and wait without spoiling
/// a graph that the program is capturing, here or on another thread.
class ContextScope {
 public:
  /// Fails if the context has been destroyed.
  explicit ContextScope(const CudaContext& context);
  /// For a context that is known to be alive. It never throws.
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode outer_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace camshaft::cuda
