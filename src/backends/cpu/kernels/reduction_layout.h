#pragma once

#include "backends/cpu/tactic.h"

namespace camshaft::cpu {

/// What one task of a reduction reads.
inline constexpr int64_t kReductionTaskElements = 8 << 10;
/// Wider results are cut into slabs, so that a task still merges several rows.
inline constexpr int64_t kSlabColumns = 1024;

/// The operand as [outer, reduced, inner], under a permutation that makes the reduced axes adjacent.
struct ReductionLayout {
  Ints permutation;
  AxisSplit split;
};

/// With `reduces_last`, nothing is inner.
ReductionLayout reduction_layout(const Site& site, bool reduces_last);

}  // namespace camshaft::cpu
