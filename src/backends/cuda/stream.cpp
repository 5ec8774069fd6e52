#include "backends/cuda/stream.h"

#include <atomic>
#include <cstring>
#include <utility>

#include "backends/cuda/schedule.h"
#include "backends/cuda/timing.h"

namespace camshaft::cuda {
namespace {

constexpr std::string_view kOrdering = "order two streams";
constexpr std::string_view kRunning = "run the GPU's work";
constexpr std::string_view kUploading = "copy to the GPU";

}  // namespace

CudaStream::Turn::Turn(CudaStream& stream)
    : stream_(stream), scope_(stream.gpu_->context()), capture_(stream.capture_in(stream.current_)) {
  release_ended_captures();
  const std::lock_guard lock(stream_.trails_mutex_);
  Trail& trail = capture_ ? stream_.captured_ : stream_.executed_;
  const uint64_t id = capture_ ? capture_->id : stream_.id_of(stream_.current_);
  if (id == trail.id && stream_.current_ == trail.stream) return;
  stream_.make_wait(stream_.current_, capture_);
  trail.stream = stream_.current_;
  trail.id = id;
}

CudaStream::Turn::~Turn() {
  if (!stream_.is_borrowed(stream_.current_)) return;
  // This fails only with the stream or its context, which the next call reports.
  driver().cuEventRecord((capture_ ? stream_.captured_ : stream_.executed_).progress.get(), stream_.current_);
}

void CudaStream::Turn::refuse_capture() const {
  if (!capture_) return;
  throw Error("the run must wait for the GPU, which it cannot while its stream is being captured into a CUDA graph",
              "keep the outputs on the GPU, and pass the inputs that the host reads in host memory; a model whose "
              "data decides a size or a branch cannot be captured");
}

CudaStream::CudaStream(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)),
      own_(gpu_->make_stream()),
      current_(own_.get()),
      executed_{.stream = current_, .progress = gpu_->make_event(false)},
      captured_{.progress = gpu_->make_event(false)},
      staging_(*gpu_),
      uploaded_(gpu_->make_event(false)),
      fault_word_(std::static_pointer_cast<int>(gpu_->allocate_pinned(sizeof(int)))) {
  *fault_word_ = 0;
}

CudaStream::~CudaStream() { release_ended_captures(); }

std::unique_ptr<Schedule> CudaStream::make_schedule(std::vector<Step> steps) {
  return make_cuda_schedule(*this, std::move(steps));
}

bool CudaStream::is_borrowed(CUstream stream) const {
  return stream != own_.get() && stream != nullptr && stream != CU_STREAM_LEGACY;
}

std::optional<Capture> CudaStream::capture_in(CUstream stream) const {
  return is_borrowed(stream) ? capture_of(stream) : std::nullopt;
}

/// A handle does not tell streams apart: cudaStreamPerThread is another stream in each thread, and a new stream may get
/// the handle of one that was destroyed with work in flight. A stream that is being captured may not be asked.
uint64_t CudaStream::id_of(CUstream stream) const {
  unsigned long long id = 0;
  if (is_borrowed(stream)) expect(driver().cuStreamGetId(stream, &id), "use the stream");
  return id;
}

uint64_t CudaStream::identity() const {
  const auto handle = reinterpret_cast<uintptr_t>(current_);
  if (!is_borrowed(current_)) return handle;
  const ContextScope scope(gpu_->context());
  return capture_of(current_) ? handle : ~id_of(current_);  // Inverted, so that it equals no handle.
}

/// A capture cannot wait for work outside it, and whoever began it has waited for that.
void CudaStream::make_wait(CUstream waiter, const std::optional<Capture>& capture) const {
  if (capture && (captured_.stream == nullptr || captured_.id != capture->id)) return;
  const Trail& trail = capture ? captured_ : executed_;
  if (!is_borrowed(trail.stream)) expect(driver().cuEventRecord(trail.progress.get(), trail.stream), kOrdering);
  expect(driver().cuStreamWaitEvent(waiter, trail.progress.get(), 0), kOrdering);
}

void CudaStream::release_to(void* native_stream) {
  auto* other = static_cast<CUstream>(native_stream);
  const ContextScope scope(gpu_->context());
  const std::lock_guard lock(trails_mutex_);
  if (other != executed_.stream || is_borrowed(other)) make_wait(other, capture_in(other));
}

void CudaStream::attach(void* native_stream) {
  if (native_stream == current_) return;
  current_ = static_cast<CUstream>(native_stream);
  const Turn turn(*this);
}

std::optional<uint64_t> CudaStream::capture_id() const {
  const ContextScope scope(gpu_->context());
  const std::optional<Capture> capture = capture_in(current_);
  return capture ? std::optional(capture->id) : std::nullopt;
}

void CudaStream::keep_for_replays(std::shared_ptr<const void> resource) {
  const ContextScope scope(gpu_->context());
  if (const std::optional<Capture> capture = capture_in(current_)) keep_with(*capture, std::move(resource));
}

void CudaStream::begin_upload(void* device, const void* host, size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  const bool is_direct = is_pinned(host, bytes);
  if (!is_direct && turn.capture()) {
    const std::shared_ptr<void> lasting = gpu_->allocate_pinned(bytes);
    host = std::memcpy(lasting.get(), host, bytes);
    keep_with(*turn.capture(), lasting);
  } else if (!is_direct && ((bytes >= Staging::kLeastBytes && !gpu_->is_integrated()) || is_pinned(host, 1))) {
    // The driver refuses memory of which only the start is pinned.
    return staging_.upload(address_of(device), static_cast<const std::byte*>(host), bytes, current_);
  }
  expect(driver().cuMemcpyHtoDAsync(address_of(device), host, bytes, current_), kUploading);
  // Pageable memory has been read by now, but pinned memory is read later.
  if (!is_direct || turn.capture()) return;
  expect(driver().cuEventRecord(uploaded_.get(), current_), kUploading);
  is_uploading_ = true;
}

void CudaStream::end_uploads() {
  if (!std::exchange(is_uploading_, false)) return;
  const ContextScope scope(gpu_->context());
  expect(driver().cuEventSynchronize(uploaded_.get()), kRunning);
}

void CudaStream::download(void* host, const void* device, size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  turn.refuse_capture();
  // However little it is: the driver's own staging would not begin until the stream is idle.
  if (!is_pinned(host, bytes) && (!gpu_->is_integrated() || is_pinned(host, 1)))
    return staging_.download(static_cast<std::byte*>(host), address_of(device), bytes, current_);
  expect(driver().cuMemcpyDtoHAsync(host, address_of(device), bytes, current_), "copy from the GPU");
  expect(driver().cuStreamSynchronize(current_), kRunning);
}

void CudaStream::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  expect(driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, current_), "copy within the GPU");
}

void CudaStream::enqueue_foreign(const std::function<void()>& enqueue) {
  const Turn turn(*this);
  enqueue();
}

void CudaStream::synchronize() {
  const ContextScope scope(gpu_->context());
  expect(is_borrowed(executed_.stream) ? driver().cuEventSynchronize(executed_.progress.get())
                                       : driver().cuStreamSynchronize(executed_.stream),
         kRunning);
  is_uploading_ = false;
}

void CudaStream::check_faults() {
  gpu_->context().require_alive();  // The word goes with the context.
  const std::atomic_ref word(*fault_word_);
  if (word.load() == 0) return;
  // The rest of the faulty run could report again, and a later run would get the blame.
  synchronize();
  throw Error(diagnose(gpu_->fault_site(word.exchange(0)),
                       {"an index is out of range", "give indices that lie within the indexed axis"}));
}

std::vector<double> CudaStream::time(const std::function<void()>& enqueue, int repeats) {
  const Turn turn(*this);
  turn.refuse_capture();
  return time_on_device(*gpu_, current_, repeats, enqueue);
}

}  // namespace camshaft::cuda
