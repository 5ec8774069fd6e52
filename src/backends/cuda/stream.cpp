#include "backends/cuda/stream.h"

#include <atomic>

#include "backends/cuda/schedule.h"
#include "backends/cuda/timing.h"

namespace camshaft::cuda {

CudaStream::CudaStream(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)), own_(gpu_->make_stream()), current_(own_.get()), progress_(gpu_->make_event(false)) {
  const ContextScope scope(gpu_->context());
  void* word = nullptr;
  expect(driver().cuMemHostAlloc(&word, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP), "allocate host memory for the GPU");
  fault_word_ = gpu_->own(static_cast<int*>(word), driver().cuMemFreeHost);
  *fault_word_ = 0;
}

std::unique_ptr<Schedule> CudaStream::make_schedule(std::vector<Step> steps) {
  return make_cuda_schedule(*this, std::move(steps));
}

bool CudaStream::is_borrowed() const {
  return current_ != own_.get() && current_ != nullptr && current_ != CU_STREAM_LEGACY;
}

bool CudaStream::is_capturing() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return is_borrowed() && driver().cuStreamIsCapturing(current_, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void CudaStream::mark_progress() {
  if (is_borrowed() && !is_capturing()) expect(driver().cuEventRecord(progress_.get(), current_), "order two streams");
}

void CudaStream::release_to(void* native_stream) {
  auto* other = static_cast<CUstream>(native_stream);
  if (other == current_) return;
  const ContextScope scope(gpu_->context());
  // A stream that is recording cannot wait for outside work, and whoever began the recording has waited for it.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (driver().cuStreamIsCapturing(other, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE) return;
  if (!is_borrowed()) expect(driver().cuEventRecord(progress_.get(), current_), "order two streams");
  expect(driver().cuStreamWaitEvent(other, progress_.get(), 0), "order two streams");
}

void CudaStream::attach(void* native_stream) {
  release_to(native_stream);
  current_ = static_cast<CUstream>(native_stream);
}

void CudaStream::upload(void* device, const void* host, size_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope(gpu_->context());
  expect(driver().cuMemcpyHtoDAsync(address_of(device), host, bytes, current_), "copy to the GPU");
  mark_progress();
  // Ordinary memory has been read by now, but pinned memory is read later.
  CUmemorytype type{};
  if (driver().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address_of(host)) == CUDA_SUCCESS)
    synchronize();
}

void CudaStream::download(void* host, const void* device, size_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope(gpu_->context());
  expect(driver().cuMemcpyDtoHAsync(host, address_of(device), bytes, current_), "copy from the GPU");
  expect(driver().cuStreamSynchronize(current_), "run the GPU's work");
}

void CudaStream::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope(gpu_->context());
  expect(driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, current_), "copy within the GPU");
  mark_progress();
}

void CudaStream::enqueue_foreign(const std::function<void()>& enqueue) {
  const ContextScope scope(gpu_->context());
  enqueue();
  mark_progress();
}

void CudaStream::synchronize() {
  const ContextScope scope(gpu_->context());
  expect(is_borrowed() ? driver().cuEventSynchronize(progress_.get()) : driver().cuStreamSynchronize(current_),
         "run the GPU's work");
}

void CudaStream::check_faults() {
  const std::atomic_ref word(*fault_word_);
  if (word.load() == 0) return;
  // The rest of the faulty run could report again, and a later run would get the blame.
  synchronize();
  throw Error(diagnose(gpu_->fault_site(word.exchange(0)),
                       {"an index is out of range", "give indices that lie within the indexed axis"}));
}

std::vector<double> CudaStream::time(const std::function<void()>& enqueue, int repeats) {
  const ContextScope scope(gpu_->context());
  return time_on_device(*gpu_, current_, repeats, enqueue);
}

}  // namespace camshaft::cuda
