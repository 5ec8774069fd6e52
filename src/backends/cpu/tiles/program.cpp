#include "backends/cpu/tiles/program.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/typed_maps.h"
#include "backends/cpu/tiles/byte_tables.h"
#include "backends/cpu/tiles/chains.h"
#include "backends/cpu/tiles/level_conversions.h"
#include "backends/cpu/tiles/operations.h"

namespace camshaft::cpu {
namespace {

using Kind = TileOperation::Kind;

/// A few live tiles of floats fit in the first-level cache.
constexpr int64_t kTileElements = 1024;
/// The odd cache lines keep tiles from competing for the same cache sets.
constexpr int64_t kTileBytes = kTileElements * sizeof(int64_t) + 5 * 64;
/// A transposing tile is a multiple of this wide, so that it is tall enough to use each cache line that it reads whole.
constexpr int64_t kTransposingColumns = kTileElements / 16;
constexpr int64_t kTaskElements = 16 << 10;

/// Each thread's tiles. They grow to the largest program that it has run.
struct Registers {
  std::shared_ptr<void> storage;
  int64_t storage_bytes = 0;
  std::vector<TileView> views;
  Ints coordinates;

  static Registers& of_this_thread(int64_t storage_bytes, size_t operations, size_t loops) {
    thread_local Registers registers;
    if (registers.storage_bytes < storage_bytes) {
      registers.storage = allocate_memory(storage_bytes);
      registers.storage_bytes = storage_bytes;
    }
    if (registers.views.size() < operations) registers.views.resize(operations);
    if (registers.coordinates.size() < loops) registers.coordinates.resize(loops);
    return registers;
  }
};

int64_t evaluate(const LinearIndex& index, const Ints& coordinates) {
  int64_t value = index.constant;
  for (size_t loop = 0; loop < index.strides.size(); ++loop) value += index.strides[loop] * coordinates[loop];
  return value;
}

}  // namespace

std::vector<int> count_uses(const std::vector<TileOperation>& operations) {
  std::vector<int> uses(operations.size());
  for (const TileOperation& operation : operations) {
    for (const int operand : operation.operands) ++uses[operand];
  }
  return uses;
}

struct TileProgram::Tile {
  const Frame& frame;
  Registers& registers;
  TileView argument;
  TileTarget output;
};

TileProgram::TileProgram(std::vector<TileOperation> operations, Ints extents, LinearIndex destination,
                         bool keeps_columns, bool reorders)
    : operations_(std::move(operations)), extents_(std::move(extents)), destination_(std::move(destination)) {
  remove_unused();
  merge_loops(keeps_columns);
  if (reorders) choose_row_loop();
  find_variation();
  split_gather_offsets();
  tabulate_byte_functions(operations_);
  remove_unused();
  fuse_level_conversions(operations_);
  remove_unused();
  fuse_chains(operations_);
  remove_unused();
  assign_storage();
  rows_ = element_count(std::span(extents_).first(extents_.size() - 1));
  choose_tile();
}

void TileProgram::choose_tile() {
  transposes_ = std::ranges::any_of(operations_, [](const TileOperation& operation) {
    return operation.kind == Kind::kView && std::abs(operation.index.column_stride()) > 1 &&
           operation.index.row_stride() == 1;
  });
  const auto keeps = [&](bool by_row, bool by_column) {
    return std::any_of(operations_.begin(), operations_.end() - 1, [&](const TileOperation& operation) {
      return operation.needs_storage() && operation.varies_by_row == by_row && operation.varies_by_column == by_column;
    });
  };
  // Only what is kept between operations must fit the cache, and a line of it may serve a far larger tile.
  tile_elements_ = keeps(true, true) ? kTileElements : transposes_ ? 4 * kTileElements : kTaskElements;
  const auto is_wide = [](const TileOperation& operation) {
    return operation.needs_storage() && operation.varies_by_column && operation.element_bytes > 1;
  };
  if (std::none_of(operations_.begin(), operations_.end() - 1, is_wide))
    tile_elements_ = std::max(tile_elements_, 4 * kTileElements);
  tile_columns_ = keeps(false, true) ? kTileElements : tile_elements_;
  if (transposes_) {
    const int64_t widths = tile_elements_ / kTransposingColumns / std::max<int64_t>(extents_.end()[-2], 1);
    tile_columns_ = std::min(tile_columns_, kTransposingColumns * std::max<int64_t>(widths, 1));
  }
  tile_rows_ = keeps(true, false) ? kTileElements : tile_elements_;
}

void TileProgram::split_gather_offsets() {
  for (TileOperation& gather : operations_) {
    if (gather.kind != Kind::kGather) continue;
    const TileOperation& sum = operations_[gather.operands[0]];
    if (sum.kind != Kind::kMap || sum.function != map_function(ScalarFunction::kAdd, DType::kInt64)) continue;
    const int side = operations_[sum.operands[0]].varies_by_column ? 1 : 0;
    if (operations_[sum.operands[side]].varies_by_column) continue;
    gather.operands = {sum.operands[1 - side], gather.operands[1], sum.operands[side]};
  }
}

void TileProgram::remove_unused() {
  std::vector<bool> is_used(operations_.size());
  is_used.back() = true;
  for (size_t i = operations_.size(); i-- > 0;) {
    if (operations_[i].kind == Kind::kWrapIndex) is_used[i] = true;
    if (!is_used[i]) continue;
    for (const int operand : operations_[i].operands) is_used[operand] = true;
  }
  std::vector<TileOperation> used;
  std::vector<int> renumbered(operations_.size());
  for (size_t i = 0; i < operations_.size(); ++i) {
    if (!is_used[i]) continue;
    for (int& operand : operations_[i].operands) operand = renumbered[operand];
    renumbered[i] = static_cast<int>(used.size());
    used.push_back(std::move(operations_[i]));
  }
  operations_ = std::move(used);
}

void TileProgram::merge_loops(bool keeps_columns) {
  std::vector<Ints*> all_strides = {&destination_.strides};
  for (TileOperation& operation : operations_) {
    operation.index.strides.resize(extents_.size());
    all_strides.push_back(&operation.index.strides);
  }
  const auto erase_loop = [&](int loop) {
    extents_.erase(extents_.begin() + loop);
    for (Ints* strides : all_strides) strides->erase(strides->begin() + loop);
  };
  const auto insert_unit_loop = [&](size_t loop) {
    extents_.insert(extents_.begin() + static_cast<int>(loop), 1);
    for (Ints* strides : all_strides) strides->insert(strides->begin() + static_cast<int>(loop), 0);
  };

  const int kept = keeps_columns ? 1 : 0;
  for (int loop = static_cast<int>(extents_.size()) - 1 - kept; loop >= 0; --loop) {
    if (extents_[loop] == 1) erase_loop(loop);
  }
  for (int loop = static_cast<int>(extents_.size()) - 2 - kept; loop >= 0; --loop) {
    const auto continues = [&](const Ints* strides) {
      return (*strides)[loop] == (*strides)[loop + 1] * extents_[loop + 1];
    };
    if (!std::all_of(all_strides.begin(), all_strides.end(), continues)) continue;
    extents_[loop + 1] *= extents_[loop];
    erase_loop(loop);
  }
  // Tiles are stored a row at a time.
  if (extents_.empty() || (extents_.back() > 1 && destination_.column_stride() != 1)) insert_unit_loop(extents_.size());
  if (extents_.size() == 1) insert_unit_loop(0);
}

void TileProgram::choose_row_loop() {
  constexpr int64_t kLeastTile = 128;
  const size_t present = extents_.size() - 2;
  size_t chosen = present;
  // A tile should be large, and read whole cache lines of what it transposes.
  while (chosen > 0 && extents_[chosen] * extents_.back() < kLeastTile) --chosen;
  if (extents_[chosen] < extents_[present]) chosen = present;
  // Each row of the old tile would become a sweep of its own through all the memory.
  const bool is_sparse = std::abs(destination_.strides[present]) >= 4 * extents_.back();
  if (is_sparse && extents_[present] >= 8) chosen = present;
  for (const TileOperation& operation : operations_) {
    if (operation.kind != Kind::kView || std::abs(operation.index.column_stride()) <= 4) continue;
    const size_t loop = std::ranges::find(operation.index.strides, 1) - operation.index.strides.begin();
    if (loop <= present && extents_[loop] > 4) chosen = loop;
  }
  const auto move_to_rows = [&](Ints& values) {
    const auto at = [&](size_t loop) { return values.begin() + static_cast<ptrdiff_t>(loop); };
    std::rotate(at(chosen), at(chosen + 1), at(present + 1));
  };
  move_to_rows(extents_);
  move_to_rows(destination_.strides);
  for (TileOperation& operation : operations_) move_to_rows(operation.index.strides);
}

void TileProgram::find_variation() {
  for (TileOperation& operation : operations_) {
    operation.element_bytes = static_cast<int64_t>(size_of(operation.dtype));
    if (operation.kind == Kind::kArgument) argument_bytes_ = operation.element_bytes;
    const bool is_whole = operation.kind == Kind::kArgument || &operation == &operations_.back();
    operation.varies_by_row = (is_whole && extents_.end()[-2] > 1) || operation.index.row_stride() != 0;
    operation.varies_by_column = is_whole || operation.index.column_stride() != 0;
    for (const int operand : operation.operands) {
      operation.varies_by_row |= operations_[operand].varies_by_row;
      operation.varies_by_column |= operations_[operand].varies_by_column;
    }
  }
}

void TileProgram::assign_storage() {
  std::vector<int> uses_left = count_uses(operations_);
  Ints free_offsets;
  for (TileOperation& operation : std::span(operations_).first(operations_.size() - 1)) {
    if (!operation.needs_storage()) continue;
    if (free_offsets.empty()) free_offsets.push_back(std::exchange(storage_bytes_, storage_bytes_ + kTileBytes));
    operation.storage_offset_bytes = free_offsets.back();
    free_offsets.pop_back();
    for (const int operand : operation.operands) {
      const TileOperation& source = operations_[operand];
      if (--uses_left[operand] == 0 && source.needs_storage()) free_offsets.push_back(source.storage_offset_bytes);
    }
  }
}

void TileProgram::run_tile(const Tile& tile) const {
  TileView* const views = tile.registers.views.data();
  TileView operands[kMaxOperands];
  for (size_t i = 0; i < operations_.size(); ++i) {
    const TileOperation& operation = operations_[i];
    const auto start = [&] { return evaluate(operation.index, tile.registers.coordinates); };
    const auto input = [&] { return tile.frame.inputs[operation.slot]; };

    for (size_t j = 0; j < operation.operands.size(); ++j) operands[j] = views[operation.operands[j]];
    TileTarget target = tile.output;
    if (operation.needs_storage() && i + 1 < operations_.size()) {
      const int64_t columns = operation.varies_by_column ? target.columns : 1;
      target = {advance(tile.registers.storage.get(), operation.storage_offset_bytes), columns,
                operation.varies_by_row ? target.rows : 1, columns};
      views[i] = {target.data, operation.varies_by_row ? columns : 0, operation.varies_by_column ? 1 : 0};
    }

    switch (operation.kind) {
      case Kind::kArgument: views[i] = tile.argument; break;
      case Kind::kLiteral: views[i] = {&operation.literal, 0, 0}; break;
      case Kind::kView:
        views[i] = {advance(input(), start() * operation.element_bytes), operation.index.row_stride(),
                    operation.index.column_stride()};
        break;
      case Kind::kGather: run_gather(target, operation, input(), start(), operands); break;
      case Kind::kRamp:
        fill_ramp(target, start(), operation.index.row_stride(), operation.index.column_stride());
        break;
      case Kind::kRampTest: test_ramp(target, operation, start(), operands[0]); break;
      case Kind::kMap: run_map(target, operation, operations_, operands); break;
      case Kind::kLookup: run_lookup(target, *operation.table, operands[0]); break;
      case Kind::kWrapIndex:
        // Only an input's memory lasts as long as this result must.
        if (!need_no_wrapping(target, operation, operands[0])) {
          wrap_indices(target, operation, operands, *tile.frame.faults);
        } else if (operations_[operation.operands[0]].kind == Kind::kView) {
          views[i].data = operands[0].data;
        } else {
          std::memcpy(target.data, operands[0].data, target.rows * target.columns * sizeof(int64_t));
        }
        break;
    }
  }
}

TileView TileProgram::argument_at(TileView argument, int64_t row, int64_t column) const {
  return {advance(argument.data, (row * argument.pitch + column) * argument_bytes_), argument.pitch};
}

void TileProgram::locate_row(int64_t row, Ints& coordinates) const {
  for (size_t loop = extents_.size() - 2; loop > 0; --loop) {
    coordinates[loop] = row % extents_[loop];
    row /= extents_[loop];
  }
  coordinates[0] = row;
}

std::optional<uint64_t> TileProgram::literal() const {
  const bool only_fills = operations_.size() == 2 && operations_[0].kind == Kind::kLiteral &&
                          operations_[1].function == copy_function(operations_[1].element_bytes);
  return only_fills ? std::optional(operations_[0].literal) : std::nullopt;
}

void TileProgram::look_ahead(const Frame& frame, Range rows, Range columns, const void* output,
                             Lookahead& lookahead) const {
  Ints& coordinates = Registers::of_this_thread(storage_bytes_, operations_.size(), extents_.size()).coordinates;
  locate_row(rows.first, coordinates);
  coordinates[extents_.size() - 1] = columns.first;
  const auto add = [&](const void* data, const LinearIndex& index, int64_t bytes) {
    if (index.column_stride() != 1 || index.row_stride() == 0) return;
    lookahead.add(advance(data, evaluate(index, coordinates) * bytes), columns.count * bytes,
                  index.row_stride() * bytes, rows.count);
  };
  for (const TileOperation& operation : operations_) {
    if (operation.kind == Kind::kView) add(frame.inputs[operation.slot], operation.index, operation.element_bytes);
  }
  add(output, destination_, operations_.back().element_bytes);
}

void TileProgram::run_block(const Frame& frame, Range rows, Range columns, TileView argument, void* output,
                            int64_t origin) const {
  if (columns.count == 0) return;
  Registers& registers = Registers::of_this_thread(storage_bytes_, operations_.size(), extents_.size());
  Ints& coordinates = registers.coordinates;
  const int row_loop = static_cast<int>(extents_.size()) - 2;
  const int64_t width = std::min(columns.count, tile_columns_);

  for (int64_t row = 0, height = 0; row < rows.count; row += height) {
    locate_row(rows.first + row, coordinates);
    height =
        std::min({rows.count - row, extents_[row_loop] - coordinates[row_loop], tile_elements_ / width, tile_rows_});

    for (int64_t column = 0; column < columns.count; column += width) {
      coordinates[row_loop + 1] = columns.first + column;
      const int64_t offset_bytes = (evaluate(destination_, coordinates) - origin) * operations_.back().element_bytes;
      const TileTarget target{advance(output, offset_bytes), destination_.row_stride(), height,
                              std::min(width, columns.count - column)};
      run_tile({frame, registers, argument_at(argument, row, column), target});
    }
  }
}

void TileProgram::run_range(const Frame& frame, Range range, const void* argument, void* output, int64_t origin) const {
  const int64_t width = extents_.back();
  for (int64_t position = range.first; position < range.end();) {
    const int64_t column = position % width;
    const int64_t left = range.end() - position;
    const Range rows{position / width, column == 0 ? std::max<int64_t>(left / width, 1) : 1};
    const Range columns{column, std::min(left, width - column)};
    run_block(frame, rows, columns, argument_at({argument, width}, 0, position - range.first), output, origin);
    position += rows.count * columns.count;
  }
}

void TileProgram::run_band(const Frame& frame, int64_t band, int64_t bands, void* output) const {
  const int64_t first = rows_ * band / bands;
  run_block(frame, {first, rows_ * (band + 1) / bands - first}, {0, extents_.back()}, {}, output);
}

void TileProgram::run_all(const Frame& frame, int threads, const void* argument, void* output) const {
  const int64_t width = extents_.back();
  const int64_t work = rows_ * width * static_cast<int64_t>(operations_.size()) / 2;
  threads = threads_for(work, threads);
  if (threads == 1) return run_block(frame, {0, rows_}, {0, width}, {argument, width}, output);

  const int64_t task_elements = std::clamp(rows_ * width / threads, kTileElements, kTaskElements);
  const int64_t least_rows = transposes_ ? kTileElements / kTransposingColumns : 1;
  const Partition columns = Partition::even(width, task_elements / least_rows, 64);
  const Partition rows = Partition::even(rows_, task_elements / std::min(width, columns.size), least_rows);
  run_tasks(threads, rows.count() * columns.count(), [&](int64_t task, int) {
    const Range task_rows = rows[task / columns.count()];
    const Range task_columns = columns[task % columns.count()];
    const TileView part = argument_at({argument, width}, task_rows.first, task_columns.first);
    run_block(frame, task_rows, task_columns, part, output);
  });
}

}  // namespace camshaft::cpu
