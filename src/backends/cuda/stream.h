#pragma once

#include <memory>
#include <mutex>

#include "backends/cuda/capture.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/staging.h"
#include "plan/backend.h"

namespace camshaft::cuda {

class CudaStream : public Stream {
 public:
  explicit CudaStream(std::shared_ptr<Gpu> gpu);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  std::unique_ptr<Schedule> make_schedule(std::vector<Step> steps) override;
  void attach(void* native_stream) override;
  void* native_handle() const override { return current_; }
  uint64_t identity() const override;
  void release_to(void* native_stream) override;
  std::optional<uint64_t> capture_id() const override;
  void keep_for_replays(std::shared_ptr<const void> resource) override;
  void begin_upload(void* device, const void* host, size_t bytes) override;
  void end_uploads() override;
  void download(void* host, const void* device, size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void enqueue_foreign(const std::function<void()>& enqueue) override;
  void synchronize() override;
  void check_faults() override;
  std::vector<double> time(const std::function<void()>& enqueue, int repeats) override;

  // For schedules.

  /// Surrounds all that enqueues work on current(), and orders it after our earlier work, wherever that went.
  class Turn {
   public:
    explicit Turn(CudaStream& stream);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// The caller's graph that the work goes into, if any.
    const std::optional<Capture>& capture() const { return capture_; }
    /// For work that the host must wait for.
    void refuse_capture() const;

   private:
    CudaStream& stream_;
    ContextScope scope_;
    std::optional<Capture> capture_;
  };

  const Gpu& gpu() const { return *gpu_; }
  CUstream current() const { return current_; }
  /// Ours, to record graphs on. The caller's may be the default stream, which cannot record.
  CUstream recording_stream() const { return own_.get(); }
  /// Whether the caller may destroy current() while our work is in flight.
  bool is_borrowed() const { return is_borrowed(current_); }
  const std::shared_ptr<int>& fault_word() const { return fault_word_; }

 private:
  /// Where our latest work went.
  struct Trail {
    CUstream stream = nullptr;
    uint64_t id = 0;  ///< The stream's, or the capture's.
    /// On a borrowed stream, it always follows that work, because the caller may destroy the stream at any time.
    Owned<CUevent> progress;
  };

  bool is_borrowed(CUstream stream) const;
  std::optional<Capture> capture_in(CUstream stream) const;
  uint64_t id_of(CUstream stream) const;
  void make_wait(CUstream waiter, const std::optional<Capture>& capture) const;

  std::shared_ptr<Gpu> gpu_;
  Owned<CUstream> own_;
  CUstream current_;
  std::mutex trails_mutex_;  ///< For release_to(), which another thread may call.
  Trail executed_;
  Trail captured_;
  Staging staging_;
  Owned<CUevent> uploaded_;
  bool is_uploading_ = false;  ///< Whether the GPU may be reading the caller's pinned memory, until `uploaded_`.
  std::shared_ptr<int> fault_word_;
};

}  // namespace camshaft::cuda
