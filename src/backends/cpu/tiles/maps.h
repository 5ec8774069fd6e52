// Scalar functions applied to whole tiles: the instruction set of fused groups.
#pragma once

#include <camshaft/dtype.h>

#include <cstdint>

#include "ir/primitives.h"

namespace camshaft::cpu {

/// Element (row, column) is at data[row * pitch + column * step].
struct TileView {
  const void* data = nullptr;
  int64_t pitch = 0;
  /// 0 or 1. Only copy_function() takes any other.
  int64_t step = 1;
};

/// Where results go. It may be exactly where an operand with elements of the same size is.
struct TileTarget {
  void* data = nullptr;
  int64_t pitch = 0;
  int64_t rows = 1;
  int64_t columns = 0;
};

using TileLoop = void (*)(const TileTarget& target, const TileView* operands);

/// A scalar function at particular types. The common ones have vector loops, and the rest use the scalar definitions.
struct MapFunction {
  TileLoop loop = nullptr;
  ScalarFunction function = ScalarFunction::kIdentity;
  DType operand = DType::kFloat32;
  DType result = DType::kFloat32;

  void operator()(const TileTarget& target, const TileView* operands) const {
    loop != nullptr ? loop(target, operands) : apply_scalar_definition(target, operands);
  }
  bool operator==(const MapFunction&) const = default;

 private:
  void apply_scalar_definition(const TileTarget& target, const TileView* operands) const;
};

/// `function` on operands of a compute type (for kSelect, that of the two choices). Not for the casts.
MapFunction map_function(ScalarFunction function, DType dtype);
/// Between bool, integer and float types as they are stored, or from any type to itself.
MapFunction convert_function(DType from, DType to);
MapFunction copy_function(size_t element_bytes);

/// `tensor` itself if it holds float32, and otherwise a converted copy.
Tensor as_float32(const Tensor& tensor);

/// One step of a sum, product, minimum, maximum or mean.
MapFunction combining_function(Combiner combiner, DType dtype);
/// The bits of the value that combining starts from.
uint64_t identity_bits(Combiner combiner, DType dtype);

/// target = function(a, b), over one row.
inline void map_row(const MapFunction& function, void* target, int64_t count, const void* a, const void* b = nullptr) {
  const TileView operands[] = {{a}, {b}};
  function({target, 0, 1, count}, operands);
}

/// Repeats one element over the target.
inline void fill_tile(const TileTarget& target, const void* element, size_t element_bytes) {
  const TileView repeated{element, 0, 0};
  copy_function(element_bytes)(target, &repeated);
}

}  // namespace camshaft::cpu
