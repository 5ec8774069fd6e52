#pragma once

#include <camshaft/tensor.h>

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "backends/cuda/driver.h"
#include "backends/cuda/target.h"
#include "ir/origin.h"
#include "plan/backend.h"

namespace camshaft::cuda {

int count_gpus();
Target describe_gpu(int index);
/// At the card's highest clocks. Absent if the driver does not give them.
std::optional<PeakRates> peak_rates_of(int index);

/// Makes a context current for as long as it lives.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

/// One GPU, in one context. Thread-safe. What it hands out may outlive it.
class Gpu {
 public:
  /// Uses the calling thread's context if that is on this GPU, and otherwise the primary one, as torch and CuPy do.
  explicit Gpu(int index);

  int index() const { return index_; }
  const Target& target() const { return target_; }
  CUcontext context() const { return context_; }
  /// Unlike the handle, never reused.
  unsigned long long context_id() const { return context_id_; }

  std::shared_ptr<void> allocate(size_t bytes) const;
  Owned<CUstream> make_stream() const;
  Owned<CUevent> make_event(bool timed) const;
  /// A device copy of a constant, shared with all equal ones.
  std::shared_ptr<void> upload(const Tensor& constant);
  /// The size of those copies that are still in use.
  size_t uploaded_bytes();

  /// Numbers the nodes whose indices a kernel checks, and returns the first's number, which is above zero.
  int register_fault_sites(const Origins& origins);
  OriginRef fault_site(int number);

  /// The context's one T, such as a library's handle, which `make` makes on first use. It is never destroyed, because
  /// the libraries take long to start and may shut down before we do.
  template <class T, class Make>
  T& library_state(Make make) const {
    static auto* const states = new std::unordered_map<unsigned long long, T>;
    const auto lock = exclude_recordings();
    const auto found = states->find(context_id_);
    return found != states->end() ? found->second : states->emplace(context_id_, make()).first->second;
  }

  /// Destroys `handle` in this GPU's context.
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [context = context_, destroy](Handle owned) {
              const ContextScope scope(context);
              const auto lock = exclude_recordings();
              destroy(owned);
            }};
  }

 private:
  struct Uploaded {
    std::weak_ptr<void> memory;
    size_t bytes = 0;
  };

  int index_;
  Target target_;
  CUcontext context_ = nullptr;
  unsigned long long context_id_ = 0;
  std::mutex mutex_;
  Owned<CUstream> upload_stream_;
  std::unordered_map<std::string, Uploaded> constants_;
  Origins fault_sites_;
};

}  // namespace camshaft::cuda
