#pragma once

#include <memory>

#include "backends/cuda/gpu.h"
#include "plan/backend.h"

namespace camshaft::cuda {

class CudaStream : public Stream {
 public:
  explicit CudaStream(std::shared_ptr<Gpu> gpu);

  std::unique_ptr<Schedule> make_schedule(std::vector<Step> steps) override;
  void attach(void* native_stream) override;
  void* native_handle() const override { return current_; }
  void release_to(void* native_stream) override;
  void upload(void* device, const void* host, size_t bytes) override;
  void download(void* host, const void* device, size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void enqueue_foreign(const std::function<void()>& enqueue) override;
  void synchronize() override;
  void check_faults() override;
  std::vector<double> time(const std::function<void()>& enqueue, int repeats) override;

  // For schedules.
  const Gpu& gpu() const { return *gpu_; }
  CUstream current() const { return current_; }
  /// Ours, to record graphs on. The caller's may be the default stream, which cannot record.
  CUstream recording_stream() const { return own_.get(); }
  CUdeviceptr fault_word() const { return address_of(fault_word_.get()); }
  /// Whether the caller is recording our work into a graph of its own.
  bool is_capturing() const;
  /// To be called after enqueuing work.
  void mark_progress();

 private:
  bool is_borrowed() const;

  std::shared_ptr<Gpu> gpu_;
  Owned<CUstream> own_;
  CUstream current_;
  /// On a borrowed stream, it always follows our last work, because the caller may destroy that stream at any time.
  Owned<CUevent> progress_;
  std::shared_ptr<int> fault_word_;
};

}  // namespace camshaft::cuda
