#pragma once

#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_rows.h"

namespace camshaft::cpu {

inline constexpr int64_t kMaxBlockRows = 216;

/// How a product's result is cut into blocks, each of which goes through the epilogue while it is in the cache.
struct ProductBlocks {
  /// The panels hold elements of four bytes.
  ProductBlocks(const RowShape& shape, const PanelLayout& layout, int threads);

  /// Whether the weights are too large to stay in the second-level cache from one block of rows to the next.
  bool streams_weights;
  /// Whether no thread has a second block, whose weights it could fetch ahead.
  bool is_one_round = false;
  Partition rows;
  Partition panels;
};

}  // namespace camshaft::cpu
