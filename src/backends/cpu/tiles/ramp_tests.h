#pragma once

#include <optional>

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// Finds comparisons of a column's position with a number for each row, as in triangles, masks of lengths and one-hot
/// rows. The true elements of each row are one run, which can be filled without comparing them.
class RampFinder {
 public:
  RampFinder(const KernelGroup& group, const std::vector<TileOperation>& operations, int column_loop)
      : group_(group), operations_(operations), column_loop_(column_loop) {}

  /// A kRampTest that gives `function` of two int64 operations, if there is one.
  std::optional<TileOperation> test_for(ScalarFunction function, int left, int right) const;

 private:
  std::optional<LinearIndex> as_ramp(int position, int levels) const;
  std::optional<LinearIndex> view_as_ramp(const TileOperation& view) const;
  bool may_vary_by_column(int position, int levels) const;

  const KernelGroup& group_;
  const std::vector<TileOperation>& operations_;
  int column_loop_;
};

}  // namespace camshaft::cpu
