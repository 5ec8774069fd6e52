#include "backends/cpu/kernels/product_blocks.h"

#include <algorithm>

namespace camshaft::cpu {
namespace {

constexpr int64_t kResidentElements = 96 << 10;
constexpr int64_t kMaxBlockColumns = 256;

}  // namespace

ProductBlocks::ProductBlocks(const RowShape& shape, const PanelLayout& layout, int threads)
    : streams_weights(layout.size() > kResidentElements) {
  const ProductKernels& kernels = product_kernels();
  // Resident weights allow short, wide blocks, whose epilogue streams through memory in order. Other weights are
  // fetched again for each block of rows, so those are tall.
  const int64_t wide = std::min(layout.padded_columns(), kMaxBlockColumns);
  const int64_t width = streams_weights ? std::clamp<int64_t>((24 << 10) / layout.depth(), 64, kMaxBlockColumns) : wide;
  const int64_t height = streams_weights ? kMaxBlockRows : std::min((6 << 10) / wide, kMaxBlockRows);
  panels = Partition::even(layout.count(), divide_up(width, std::max<int64_t>(layout.width(0), 1)));
  rows = Partition::even(shape.rows, height, kernels.tile_rows);

  while (!shares_evenly(shape.matrices * rows.count() * panels.count(), threads)) {
    const bool can_shorten = rows.size > 4 * kernels.tile_rows;
    if (panels.size > 1 && (streams_weights || !can_shorten)) {
      --panels.size;
    } else if (can_shorten) {
      rows = Partition::even(shape.rows, rows.size - kernels.tile_rows, kernels.tile_rows);
    } else {
      break;
    }
  }
  is_one_round = threads > 1 && shape.matrices * rows.count() * panels.count() <= threads;
  // The longest block then decides the time, so equal ones matter more than whole tiles.
  if (is_one_round) rows = Partition::even(shape.rows, rows.size);
}

}  // namespace camshaft::cpu
