// Tactics that run a group as several smaller ones.
#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// Part of a group, and the tactic that runs it.
struct GroupPart {
  std::shared_ptr<const KernelGroup> group;
  std::shared_ptr<const Tactic> tactic;
};

/// The part of `group` that ends at `end`, a value of its epilogue, and stores it with `spacing`. It has no summary.
std::shared_ptr<const KernelGroup> head_of(const KernelGroup& group, Value end, const Spacing& spacing);
/// The part that stores `operand`, which the group computes for its anchor, and the part of the group that remains.
GroupPart prologue_part(const KernelGroup& group, Value operand, const Target& target);
std::shared_ptr<const KernelGroup> after_prologue(const KernelGroup& group, Value operand);
/// The part that goes on from `end`, which is dense, to outputs[0].
GroupPart epilogue_part(const KernelGroup& group, Value end, const Target& target);
/// The parts that read outputs[0] back, and compute the second output or the summary.
GroupPart second_output_part(const KernelGroup& group, const Target& target);
GroupPart summary_part(const KernelGroup& group, const Target& target);

/// Runs two parts in turn. The first's output is the second's last input.
std::unique_ptr<Tactic> two_part_tactic(const KernelGroup& group, GroupPart first, GroupPart second);

}  // namespace camshaft::cuda
