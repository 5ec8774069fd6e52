#include "backends/cuda/cuda_context.h"

#include <camshaft/error.h>

#include <unordered_map>

namespace camshaft::cuda {
namespace {

CUcontext context_to_use(CUdevice device) {
  CUcontext context = nullptr;
  CUdevice current = -1;
  unsigned long long id = 0;
  // A primary context stays current when it is reset, but has no id until it is retained again.
  if (driver().cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device &&
      driver().cuCtxGetId(nullptr, &id) == CUDA_SUCCESS) {
    expect(driver().cuCtxGetCurrent(&context), "find the CUDA context");
  } else {
    // Never released, as in the CUDA runtime: outputs may outlive the engine, and starting again takes a second.
    expect(driver().cuDevicePrimaryCtxRetain(&context, device), "start the GPU");
  }
  return context;
}

CUcontext living_handle(const CudaContext& context) {
  context.require_alive();
  return context.handle();
}

}  // namespace

CudaContext CudaContext::on(CUdevice device) {
  static auto* const mutex = new std::mutex;
  static auto* const known = new std::unordered_map<CUcontext, CudaContext>;
  CUcontext handle = context_to_use(device);
  const std::lock_guard lock(*mutex);
  const auto found = known->find(handle);
  if (found != known->end() && found->second.is_alive()) return found->second;
  return known->insert_or_assign(handle, CudaContext(handle)).first->second;
}

CudaContext::CudaContext(CUcontext handle) : handle_(handle) {
  const ContextScope scope(handle_);
  expect(driver().cuMemAlloc(&witness_, 1), "start the GPU");
  expect(driver().cuPointerGetAttribute(&witness_id_, CU_POINTER_ATTRIBUTE_BUFFER_ID, witness_), "start the GPU");
}

CUresult CudaContext::probe() const {
  unsigned long long id = 0;
  const CUresult result = driver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, witness_);
  const bool is_gone = result == CUDA_ERROR_INVALID_VALUE || (result == CUDA_SUCCESS && id != witness_id_);
  return is_gone ? CUDA_ERROR_CONTEXT_IS_DESTROYED : result;
}

void CudaContext::require_alive() const {
  const CUresult result = probe();
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    throw Error("the CUDA context that the engine was made in has been destroyed or reset", "load the engine again");
  }
  expect(result, "use the GPU");
}

ContextScope::ContextScope(const CudaContext& context) : ContextScope(living_handle(context)) {}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  // A failure here shows in the next call.
  pushed_ = current != context && driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
  driver().cuThreadExchangeStreamCaptureMode(&outer_mode_);
}

ContextScope::~ContextScope() {
  driver().cuThreadExchangeStreamCaptureMode(&outer_mode_);
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

}  // namespace camshaft::cuda
