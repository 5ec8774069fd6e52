// How a value lies in memory when it is kept as a part of a larger one.
#pragma once

#include <optional>

#include "shape/dim.h"

namespace camshaft {

/// The distance of each element from the first. Elements keep their row-major order, but there may be gaps between
/// them. It depends on positions alone, so a reshape keeps it.
class Spacing {
 public:
  /// With no gaps.
  Spacing() = default;
  /// Runs of `run` elements, which begin `stride` elements apart.
  static Spacing of_runs(const Dim& run, const Dim& stride);

  bool is_dense() const { return !distance_; }
  Dim distance_to(const Dim& position) const;
  /// From the first of `count` elements to just beyond the last. `count` is not zero.
  Dim span_of(const Dim& count) const { return distance_to(count - 1) + 1; }
  /// The spacing of a part that begins at position `start` of this value, and is spaced as `part` within it.
  Spacing of_part(const Dim& start, const Spacing& part) const;

  /// One for each axis, if the value has the shape `dims` and strides can describe it. Axes of extent 1 get 0.
  std::optional<Dims> strides_for(const Dims& dims) const;
  /// Whether gaps are whole packs of `width` elements, and fall only between such packs.
  bool keeps_packs(int64_t width) const;
  /// Appends those that `symbols` lacks.
  void collect_symbols(Dims& symbols) const;

 private:
  explicit Spacing(const Dim& distance);

  std::optional<Dim> distance_;
};

}  // namespace camshaft
