#pragma once

#include <span>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// Whether made-up inputs can show how a group's tactics compare: its shapes are fixed and its results are floats.
bool can_time(const KernelGroup& group);

/// Times tactics against each other. While one exists, no other tunes on the same GPU, in any of the user's processes.
class Tuner {
 public:
  Tuner(Gpu& gpu, PlanCache& cache);

  /// The fastest of `candidates` whose result agrees with that of the last, the general path.
  const Tactic& fastest(const KernelGroup& group, std::span<const Tactic* const> candidates);

 private:
  struct Trial;
  /// Memory that is kept from one group to the next, since allocating costs more than timing.
  CUdeviceptr scratch(size_t number, size_t bytes);
  Trial set_up(const KernelGroup& group, size_t workspace_bytes);
  void launch_helper(std::string_view call, DType dtype, std::vector<CUdeviceptr> addresses, int64_t count);
  double relative_error(const KernelGroup& group, const Trial& trial);
  double time(const TacticCall& call, const Trial& trial, int launches);

  Gpu& gpu_;
  PlanCache& cache_;
  std::shared_ptr<void> exclusive_use_;
  Owned<CUstream> stream_;
  std::vector<std::pair<std::shared_ptr<void>, size_t>> scratch_;
};

}  // namespace camshaft::cuda
