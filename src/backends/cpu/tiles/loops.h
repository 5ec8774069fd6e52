#pragma once

#include <vector>

#include "backends/cpu/tactic.h"
#include "backends/cpu/threads.h"
#include "plan/elemental.h"

namespace camshaft::cpu {

/// Elemental code inside loops of known extents. Its Dims mention only the loop indices and the symbols that its own
/// kBindIndex instructions bind.
struct LoopNest {
  Dims indices;
  Ints extents;
  std::vector<Instruction> instructions;
  /// The register to store, and the position to store it at.
  int result = 0;
  Dim destination;
};

/// Loops over `value`'s elements in row-major order, as if it had the shape `dims`. The kernel supplies `argument`,
/// unless that is null.
LoopNest loops_over(const Site& site, Value value, const Dims& dims, Value argument);
/// As loops_over(), for the group's first output, whose elements it stores with that output's spacing.
LoopNest loops_over_output(const Site& site, const Dims& dims, Value argument);
/// Loops over `value`'s elements in the row-major order of its transpose.
LoopNest loops_over_transpose(const KernelGroup& group, const Bindings& bindings, Value value, const Ints& permutation);

/// Makes two loops of each that is divided by a factor of its extent, so that a reshaped transpose or broadcast gets
/// plain strides. The order of the iterations stays the same.
void split_divided_loops(LoopNest& nest, bool keeps_last);

/// Cuts the nest where the conditions of a concat or pad change, so that each piece computes only its own part.
/// It also cuts off the ragged ends of a loop that split_divided_loops() could otherwise split.
std::vector<LoopNest> cut_at_conditions(const LoopNest& nest);

}  // namespace camshaft::cpu
