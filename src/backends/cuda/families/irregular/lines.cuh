#pragma once

#include "indexing.cuh"

/// A tensor seen as `count` lines along one axis, whose elements are `stride` apart.
struct Lines {
  Index count;
  Index length;
  Index stride;

  /// The row-major position of a line's first element.
  INLINE Index start_of(Index line) const {
    const Index outer = quotient(line, stride);
    return outer * length * stride + (line - outer * stride);
  }
};
