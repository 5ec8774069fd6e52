// What each kind of operation does to one tile.
#pragma once

#include <span>

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// Those of the longest Chain.
inline constexpr int kMaxOperands = 9;

/// `program` holds the operations that its operands name. It may change `operands`.
void run_map(TileTarget target, const TileOperation& operation, std::span<const TileOperation> program,
             TileView* operands);
void run_gather(const TileTarget& target, const TileOperation& operation, const void* input, int64_t start,
                const TileView* operands);
void run_lookup(TileTarget target, const ByteTable& table, const TileView& indices);
void test_ramp(const TileTarget& target, const TileOperation& operation, int64_t start, const TileView& thresholds);
/// Whether the indices lie in memory as the dense `target` would hold them, and are all in range.
bool need_no_wrapping(const TileTarget& target, const TileOperation& operation, const TileView& indices);
void wrap_indices(const TileTarget& target, const TileOperation& operation, const TileView* operands, Faults& faults);

}  // namespace camshaft::cpu
