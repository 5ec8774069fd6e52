#pragma once

#include <memory>
#include <span>

#include "backends/cuda/tactic_choice.h"
#include "plan/backend.h"

namespace camshaft::cuda {

/// What one group has that others of its structure do not.
struct GroupData {
  std::vector<std::shared_ptr<void>> constants;  ///< For each input, its device memory if it is a constant.
  int first_fault_site = 0;
};

struct CudaLaunch : Launch {
  size_t workspace_bytes() const override { return prepared.call->workspace_bytes(); }
  std::string description() const override { return prepared.tactic->name(); }

  TacticChoice::Prepared prepared;
  std::shared_ptr<TacticChoice> choice;  ///< It owns the loaded code.
  std::shared_ptr<const GroupData> data;
};

/// Compiles and tunes. With no `gpu`, it only compiles, for `target`, and the kernels cannot be run.
std::vector<std::unique_ptr<Kernel>> make_kernels(std::span<const KernelGroup* const> groups,
                                                  const std::shared_ptr<Gpu>& gpu, const Target& target,
                                                  const PlanOptions& options);

}  // namespace camshaft::cuda
