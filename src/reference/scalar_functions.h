// Every scalar function, at every element type, over runs of elements. Neither function starts a thread.
#pragma once

#include <camshaft/dtype.h>

#include <cstdint>
#include <span>

#include "ir/scalar_function.h"

namespace camshaft {

/// Consecutive elements in host memory.
struct InputElements {
  DType dtype = DType::kFloat32;
  const void* data = nullptr;
};
struct OutputElements {
  DType dtype = DType::kFloat32;
  void* data = nullptr;
};

/// Converts between bool, integer and float types as kCast does. Integers wrap, and so do floats within int64's range.
void convert_elements(InputElements from, OutputElements to, int64_t count);

/// result[i] = function(operands[0][i], ...), as Op::kMap defines it. The result may lie exactly on an operand of its
/// own type.
void map_elements(ScalarFunction function, std::span<const InputElements> operands, OutputElements result,
                  int64_t count);

}  // namespace camshaft
