#include "backends/cpu/tiles/operations.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/simd/shuffles.h"
#include "backends/cpu/simd/typed_maps.h"

namespace camshaft::cpu {
namespace {

/// Rows shorter than this waste so much of each vector that copying them together costs less.
constexpr int64_t kShortRow = 7;
/// The same, where nothing need be copied but operands that repeat.
constexpr int64_t kShortDenseRow = 16;
constexpr int64_t kLineBytes = 64;

int64_t integer_at(const TileView& view, int64_t row, int64_t column) {
  return static_cast<const int64_t*>(view.data)[row * view.pitch + column * view.step];
}

bool is_dense(const TileView& view, int64_t columns) {
  return view.pitch == columns * view.step || (columns == 1 && view.pitch == 1);
}

bool has_short_rows(const TileTarget& target, std::span<const TileView> views) {
  const auto is_cheap_to_join = [&](const TileView& view) {
    return is_dense(view, target.columns) || view.step == 0 || view.pitch == 0;
  };
  return target.columns < kShortRow || (target.columns < kShortDenseRow && target.pitch == target.columns &&
                                        target.rows >= 64 && std::ranges::all_of(views, is_cheap_to_join));
}

/// Joins the short rows of whatever is not dense, on the stack, and maps them as one.
void map_joined_rows(const TileTarget& target, const TileOperation& operation, std::span<const TileOperation> program,
                     const TileView* operands) {
  constexpr int64_t kElements = 512;
  uint64_t joined[kMaxOperands + 1][kElements];
  const int64_t columns = target.columns;
  int64_t widest_bytes = std::max<int64_t>(operation.element_bytes, 4);
  for (const int operand : operation.operands) widest_bytes = std::max(widest_bytes, program[operand].element_bytes);
  const int64_t most_rows = (widest_bytes == 4 ? 2 * kElements : kElements) / columns;
  for (int64_t first = 0; first < target.rows; first += most_rows) {
    const int64_t rows = std::min(most_rows, target.rows - first);
    TileView views[kMaxOperands];
    for (size_t i = 0; i < operation.operands.size(); ++i) {
      const int64_t bytes = program[operation.operands[i]].element_bytes;
      const TileView part{advance(operands[i].data, first * operands[i].pitch * bytes), operands[i].pitch,
                          operands[i].step};
      if (is_dense(part, columns)) {
        views[i] = {part.data, 0, part.pitch / columns};
      } else {
        if (first == 0 || part.pitch != 0) copy_function(bytes)({joined[i], columns, rows, columns}, &part);
        views[i] = {joined[i]};
      }
    }
    void* const out = advance(target.data, first * target.pitch * operation.element_bytes);
    void* const results = target.pitch == columns ? out : joined[kMaxOperands];
    operation.function({results, 0, 1, rows * columns}, views);
    const TileView computed{results, columns};
    if (results != out) copy_function(operation.element_bytes)({out, target.pitch, rows, columns}, &computed);
  }
}

template <class T>
void gather_tile(const TileTarget target, const T* source, int64_t start, const LinearIndex& index,
                 const TileView offsets, const TileView wanted, const TileView row_offsets) {
  const int64_t step = index.column_stride();
  const int64_t row_step = index.row_stride();
  for (int64_t row = 0; row < target.rows; ++row) {
    T* const out = static_cast<T*>(target.data) + row * target.pitch;
    const int64_t first = start + row * row_step + integer_at(row_offsets, row, 0);
    if (wanted.step != 0) {
      for (int64_t column = 0; column < target.columns; ++column) {
        const bool is_wanted = integer_at(wanted, row, column) != 0;
        out[column] = is_wanted ? source[first + column * step + integer_at(offsets, row, column)] : T{};
      }
    } else if (integer_at(wanted, row, 0) == 0) {
      std::fill_n(out, target.columns, T{});
    } else if (offsets.step == 0 && step == 1 && target.columns >= 8) {
      std::memcpy(out, source + (first + integer_at(offsets, row, 0)), target.columns * sizeof(T));
    } else if (offsets.step == 1 && step == 0) {
      const int64_t* const places = static_cast<const int64_t*>(offsets.data) + row * offsets.pitch;
      // The hardware cannot tell from scattered reads of one row that the next will follow.
      for (int64_t ahead = 0; row_step <= 2 * target.columns && ahead < row_step; ahead += kLineBytes / sizeof(T))
        __builtin_prefetch(source + first + row_step + ahead);
#pragma GCC unroll 4
      for (int64_t column = 0; column < target.columns; ++column) out[column] = source[first + places[column]];
    } else {
      for (int64_t column = 0; column < target.columns; ++column) {
        out[column] = source[first + column * step + integer_at(offsets, row, column)];
      }
    }
  }
}

template <int kColumns>
void gather_short_rows(const TileTarget& target, const uint32_t* source, int64_t pitch, const int64_t* offsets) {
  const auto [data, out_pitch, rows, columns] = target;
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(static_cast<uint32_t*>(data) + row * out_pitch, source + row * pitch + offsets[row], kColumns * 4);
}

constexpr std::array kShortRowGathers{gather_short_rows<1>, gather_short_rows<2>, gather_short_rows<3>,
                                      gather_short_rows<4>};

/// For four-byte elements whose offsets vary only by column or only by row. Tells whether it has done the work.
bool gather_by_vectors(const TileTarget& target, const LinearIndex& index, const void* input, int64_t start,
                       const TileView* operands) {
  const auto is_single = [](const TileView& view) { return view.step == 0 && view.pitch == 0; };
  if (!is_single(operands[1]) || !is_single(operands[2]) || integer_at(operands[1], 0, 0) == 0) return false;
  const void* const source = advance(input, (start + integer_at(operands[2], 0, 0)) * 4);
  const auto [data, pitch, step] = operands[0];
  const auto* const offsets = static_cast<const int64_t*>(data);
  if (step == 1 && pitch == 0 && index.column_stride() == 0)
    return shuffle_kernels().gather_columns(target, source, index.row_stride(), offsets);
  if (step != 0 || pitch != 1 || index.column_stride() != 1) return false;
  if (target.columns > std::ssize(kShortRowGathers))
    return shuffle_kernels().gather_rows(target, source, index.row_stride(), offsets);
  kShortRowGathers[target.columns - 1](target, static_cast<const uint32_t*>(source), index.row_stride(), offsets);
  return true;
}

}  // namespace

void run_map(TileTarget target, const TileOperation& operation, std::span<const TileOperation> program,
             TileView* operands) {
  const std::span views(operands, operation.operands.size());
  if (target.rows > 1) {
    const auto is_one_row = [&](const TileView& view) { return is_dense(view, target.columns); };
    if (target.pitch == target.columns && std::ranges::all_of(views, is_one_row)) {
      for (TileView& view : views) view.step = view.pitch / target.columns;
      target = {target.data, 0, 1, target.rows * target.columns};
    } else if (has_short_rows(target, views) && target.rows > 8 &&
               operation.function != copy_function(operation.element_bytes)) {
      return map_joined_rows(target, operation, program, operands);
    }
  }
  operation.function(target, operands);
}

void run_gather(const TileTarget& target, const TileOperation& operation, const void* input, int64_t start,
                const TileView* operands) {
  if (operation.element_bytes == 4 && gather_by_vectors(target, operation.index, input, start, operands)) return;
  visit_bytes(operation.element_bytes, [&]<class T>(T) {
    gather_tile(target, static_cast<const T*>(input), start, operation.index, operands[0], operands[1], operands[2]);
  });
}

void run_lookup(TileTarget target, const ByteTable& table, const TileView& indices) {
  if (target.pitch == target.columns && indices.pitch == target.columns)
    target = {target.data, 0, 1, target.rows * target.columns};
  for (int64_t row = 0; row < target.rows; ++row) {
    look_up_bytes(table, static_cast<const uint8_t*>(indices.data) + row * indices.pitch,
                  static_cast<uint8_t*>(target.data) + row * target.pitch, target.columns);
  }
}

void test_ramp(const TileTarget& target, const TileOperation& operation, int64_t start, const TileView& thresholds) {
  const auto [data, pitch, rows, columns] = target;
  const auto [lowest, highest] = operation.wanted;
  const int64_t row_step = operation.index.row_stride();
  const bool rises = operation.index.column_stride() >= 0;
  const TileView view = thresholds;
  const uint8_t zero = 0;
  fill_tile(pitch == columns ? TileTarget{data, 0, 1, rows * columns} : target, &zero, 1);
  for (int64_t row = 0; row < rows; ++row, start += row_step) {
    // All thresholds beyond the row's ends give one answer, and the nearest cannot overflow.
    const int64_t gap = start - std::clamp(integer_at(view, row, 0), start - columns, start + columns);
    const int64_t first = std::max<int64_t>(rises ? lowest - gap : gap - highest, 0);
    const int64_t last = std::min(rises ? highest - gap : gap - lowest, columns - 1);
    uint8_t* const out = static_cast<uint8_t*>(data) + row * pitch;
    if (first == last) {
      out[first] = 1;
    } else if (first < last) {
      std::fill(out + first, out + last + 1, 1);
    }
  }
}

bool need_no_wrapping(const TileTarget& target, const TileOperation& operation, const TileView& indices) {
  const int64_t count = target.rows * target.columns;
  const bool is_one_run = target.rows == 1
                              ? indices.step == 1
                              : indices.pitch == target.columns && (indices.step == 1 || target.columns == 1);
  return is_one_run && count >= 8 && are_in_range(static_cast<const int64_t*>(indices.data), count, operation.extent);
}

void wrap_indices(const TileTarget& target, const TileOperation& operation, const TileView* operands, Faults& faults) {
  for (int64_t row = 0; row < target.rows; ++row) {
    int64_t* const out = static_cast<int64_t*>(target.data) + row * target.pitch;
    const int64_t* const line = static_cast<const int64_t*>(operands[0].data) + row * operands[0].pitch;
    if (operands[0].step == 1 && target.columns >= 8 && are_in_range(line, target.columns, operation.extent)) {
      std::copy_n(line, target.columns, out);
      continue;
    }
    for (int64_t column = 0; column < target.columns; ++column) {
      const int64_t given = integer_at(operands[0], row, column);
      const int64_t index = given < 0 ? given + operation.extent : given;
      const bool is_valid = index >= 0 && index < operation.extent;
      if (!is_valid && integer_at(operands[1], row, column) != 0) {
        faults.report(*operation.node, given, operation.extent);
      }
      out[column] = is_valid ? index : 0;
    }
  }
}

}  // namespace camshaft::cpu
