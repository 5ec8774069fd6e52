#pragma once

#include "ir/builder.h"

namespace camshaft {

/// The part of a tensor that a slice takes.
struct Section {
  Dims starts;
  Dims sizes;
  Ints steps;

  static Section of(Value slice) {
    const Attributes& attributes = slice.node().attributes();
    return {attributes.dims("starts"), slice.dims(), attributes.ints("steps")};
  }
  static Section whole(const Dims& dims) { return {Dims(dims.size(), 0), dims, Ints(dims.size(), 1)}; }

  bool operator==(const Section&) const = default;
  bool keeps_axis(int axis, const Dim& extent) const {
    return starts[axis] == Dim(0) && sizes[axis] == extent && (steps[axis] == 1 || extent == Dim(1));
  }
  /// Takes on one axis what `other` takes on another.
  void copy_axis(int axis, const Section& other, int other_axis) {
    starts[axis] = other.starts[other_axis];
    sizes[axis] = other.sizes[other_axis];
    steps[axis] = other.steps[other_axis];
  }
};

inline Value slice(Value x, const Section& section) { return slice(x, section.starts, section.sizes, section.steps); }

}  // namespace camshaft
