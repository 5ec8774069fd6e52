#pragma once

#include "backends/cpu/tiles/loops.h"
#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

struct TileOptions {
  /// What the program stores its result as.
  DType stored = DType::kFloat32;
  /// What the kernel supplies its argument as.
  DType argument = DType::kFloat32;
  /// Whether the last loop must stay the program's columns, for a kernel that calls run_block().
  bool keeps_columns = false;
  /// Whether the loops may run in any order, for a kernel that only calls run_all(), without an argument.
  bool reorders = false;
};

/// Index arithmetic that is linear in the loop indices becomes strides, and the rest becomes int64 tile operations.
TileProgram compile_tiles(const Site& site, LoopNest nest, const TileOptions& options);

}  // namespace camshaft::cpu
