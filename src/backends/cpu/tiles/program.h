// Elemental code at one shape, as a short list of operations that each cover a whole cache-sized tile.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/lookahead.h"
#include "backends/cpu/simd/byte_lookups.h"
#include "backends/cpu/tactic.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// constant + the sum of each loop index times its stride.
struct LinearIndex {
  int64_t constant = 0;
  Ints strides;

  int64_t row_stride() const { return strides[strides.size() - 2]; }
  int64_t column_stride() const { return strides.back(); }
};

struct TileOperation {
  /// Those up to kView compute nothing, and only point at memory.
  enum class Kind : uint8_t {
    kArgument,   ///< What the kernel supplies.
    kLiteral,    ///< The low bytes of `literal`.
    kView,       ///< Input `slot` at `index`.
    kGather,     ///< Input `slot` at `index` + operands[0] + the row's operands[2], or zero where operands[1] is.
    kRamp,       ///< `index`, as int64.
    kRampTest,   ///< Whether `index`, whose column stride is 1 or -1, less the row's operands[0] lies in `wanted`.
    kMap,        ///< `function` of the operands.
    kLookup,     ///< `table` at operands[0], which varies by column.
    kWrapIndex,  ///< operands[0] brought into [0, extent). A bad one is reported at `node`, unless operands[1] is zero.
  };
  Kind kind = Kind::kLiteral;
  DType dtype = DType::kInt64;
  std::vector<int> operands;
  MapFunction function;
  int slot = 0;
  LinearIndex index;
  uint64_t literal = 0;
  int64_t extent = 0;
  Interval wanted;
  const Node* node = nullptr;
  std::shared_ptr<const ByteTable> table;

  // Set by TileProgram. A result that is the same in every row or column of a tile is computed once.
  bool varies_by_row = false;
  bool varies_by_column = false;
  int64_t element_bytes = 0;
  int64_t storage_offset_bytes = 0;

  bool needs_storage() const { return kind > Kind::kView; }
};

/// Whether it is one number for a whole tile.
inline bool is_single(const TileOperation& operation) {
  return !operation.varies_by_row && !operation.varies_by_column;
}

/// For each operation, how many operands of the others it is.
std::vector<int> count_uses(const std::vector<TileOperation>& operations);

/// The loops form a matrix: its columns are the innermost loop, and its rows are all the others.
class TileProgram {
 public:
  /// The last operation's result is stored at `destination`. Loops are merged where the indices allow, except that
  /// with `keeps_columns` the last of `extents` stays the number of columns. With `reorders`, any loop may be the rows.
  TileProgram(std::vector<TileOperation> operations, Ints extents, LinearIndex destination, bool keeps_columns,
              bool reorders);

  /// `argument` holds the block alone. Element p of the destination is at output[p - origin].
  void run_block(const Frame& frame, Range rows, Range columns, TileView argument, void* output,
                 int64_t origin = 0) const;
  /// The same for consecutive positions, which `argument` holds densely.
  void run_range(const Frame& frame, Range range, const void* argument, void* output, int64_t origin = 0) const;
  /// Everything, on `threads` if the work is worth sharing.
  void run_all(const Frame& frame, int threads, const void* argument, void* output) const;
  /// One of some equal shares of the rows, for a program without an argument.
  void run_band(const Frame& frame, int64_t band, int64_t bands, void* output) const;
  bool suits_bands(int64_t bands) const { return !transposes_ && rows_ >= bands; }

  /// The bits of every element, if the program only stores one literal.
  std::optional<uint64_t> literal() const;
  int64_t elements() const { return rows_ * extents_.back(); }

  /// Adds the memory that run_block() would stream through.
  void look_ahead(const Frame& frame, Range rows, Range columns, const void* output, Lookahead& lookahead) const;

 private:
  struct Tile;
  void locate_row(int64_t row, Ints& coordinates) const;
  void merge_loops(bool keeps_columns);
  void choose_row_loop();
  void find_variation();
  void split_gather_offsets();
  void remove_unused();
  void assign_storage();
  void choose_tile();
  void run_tile(const Tile& tile) const;
  TileView argument_at(TileView argument, int64_t row, int64_t column) const;

  std::vector<TileOperation> operations_;
  Ints extents_;
  LinearIndex destination_;
  int64_t rows_ = 0;
  int64_t argument_bytes_ = 0;
  int64_t storage_bytes_ = 0;
  bool transposes_ = false;
  int64_t tile_elements_ = 0;
  int64_t tile_rows_ = 0;
  int64_t tile_columns_ = 0;
};

}  // namespace camshaft::cpu
