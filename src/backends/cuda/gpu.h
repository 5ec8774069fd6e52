#pragma once

#include <camshaft/tensor.h>

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "backends/cuda/cuda_context.h"
#include "backends/cuda/target.h"
#include "ir/origin.h"
#include "plan/backend.h"

namespace camshaft::cuda {

int count_gpus();
Target describe_gpu(int index);
/// At the card's highest clocks. Absent if the driver does not give them.
std::optional<PeakRates> peak_rates_of(int index);
/// Whether the card's compute mode forbids every context.
bool is_prohibited(int index);

/// One GPU, in one context. Thread-safe. What it hands out may outlive it.
class Gpu {
 public:
  explicit Gpu(int index);

  int index() const { return index_; }
  const Target& target() const { return target_; }
  /// Whether its memory is the host's, as a Jetson's is.
  bool is_integrated() const { return is_integrated_; }
  const CudaContext& context() const { return context_; }

  std::shared_ptr<void> allocate(size_t bytes) const;
  /// Host memory that the GPU reads and writes at the same address.
  std::shared_ptr<void> allocate_pinned(size_t bytes) const;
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
    const auto found = states->find(context_.id());
    return found != states->end() ? found->second : states->emplace(context_.id(), make()).first->second;
  }

  /// Destroys `handle` in this GPU's context, unless that has gone first and taken it along.
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [context = context_, destroy](Handle owned) {
              if (!context.is_alive()) return;
              const ContextScope scope(context.handle());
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
  bool is_integrated_;
  CudaContext context_;
  std::mutex mutex_;
  Owned<CUstream> upload_stream_;
  std::unordered_map<std::string, Uploaded> constants_;
  Origins fault_sites_;
};

}  // namespace camshaft::cuda
