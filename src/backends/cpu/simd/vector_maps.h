// Vector loops for tiles and rows, in the best instruction set that the processor has.
#pragma once

#include <span>

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Null where there is no vector loop.
TileLoop vector_map(ScalarFunction function, DType dtype);
TileLoop vector_conversion(DType from, DType to);

/// activation(x * scale + first + second). Its operands come in that order, and then the activation's bounds. The
/// bounds are single numbers, and x has step 1. kLeaky's are a threshold and the slope below it, and kSoftsign's
/// is what it adds to |x|.
struct Chain {
  enum class Activation : uint8_t { kNone, kAtLeast, kClamp, kLeaky, kSoftsign, kSwish, kGelu };
  bool scales = false;
  int additions = 0;
  Activation activation = Activation::kNone;
};
TileLoop vector_chain(const Chain& chain);
/// select(comparison(a, b), c, d), all float32. Null unless the function compares.
TileLoop vector_choice(ScalarFunction comparison);
/// (a + b) + (c + d).
TileLoop vector_sum_of_four();

/// (x + offset) * scale + bias, for x of the type `from`: int32, int8 or uint8. The offset is a single number.
TileLoop vector_decoder(DType from);
/// The low byte of min(max(round(x / scale) + offset, low), high). The last three are single whole numbers.
/// `flips_sign` inverts its top bit, which turns an unsigned level into a signed one.
TileLoop vector_encoder(bool divides, bool flips_sign = false);
/// The encoder, without a scale, of (int32 sum + int32 addend) * scale + bias. Only the sum varies by row.
TileLoop vector_requantizer();
/// Likewise of (a + offset) * scale + (b + offset) * scale, for uint8 `a` and `b`, and single numbers between them.
TileLoop vector_level_adder();

struct WeightedRow {
  int64_t offset;
  float weight;
};

/// Each works on `rows` dense rows of `columns` floats. `out` may be `in`.
struct RowKernels {
  void (*softmax)(const float* in, float* out, int64_t rows, int64_t columns, bool logarithmic);
  void (*normalize)(const float* in, float* out, int64_t rows, int64_t columns, double epsilon, bool centered);
  /// For each column, a number near its mean, and the sums of the differences from that number and of their squares.
  void (*column_moments)(const float* in, int64_t rows, int64_t columns, float* centers, float* sums, float* squares);
  /// out = (in - means) * scales, with one mean and one scale for each column.
  void (*standardize)(const float* in, float* out, int64_t rows, int64_t columns, const float* means,
                      const float* scales);
  /// The position of the first largest or smallest of a row's numbers, or of its first NaN.
  int64_t (*first_extreme)(const float* in, int64_t count, bool finds_largest);
  /// The position of the first number that is NaN, or above `bar` or below it. `count` if there is none.
  int64_t (*first_beyond)(const float* in, int64_t count, float bar, bool is_above);
  /// As first_extreme down columns, a row at a time: where `in` beats `extremes`, it replaces it, and `row` the
  /// position.
  void (*track_extremes)(const float* in, int64_t columns, bool finds_largest, int32_t row, float* extremes,
                         int32_t* positions);
  /// Adds the weighted rows to `sums`.
  void (*add_weighted)(const float* base, std::span<const WeightedRow> rows, int64_t columns, float* sums);
  /// Each row's largest or smallest number, or a NaN if it has one.
  void (*row_extremes)(const float* in, int64_t rows, int64_t columns, bool finds_largest, float* out);
  void (*row_sums)(const float* in, int64_t rows, int64_t columns, float* out);
  /// They wrap around, and so serve signed integers too.
  void (*integer_row_sums)(const uint32_t* in, int64_t rows, int64_t columns, uint32_t* out);
  /// Adds each row to `totals`, and stores them. The rows lie `pitch` apart.
  void (*running_sums)(const float* in, int64_t rows, int64_t columns, int64_t pitch, double* totals, float* out);
  /// As row_extremes, for one row.
  void (*both_extremes)(const float* in, int64_t count, float* smallest, float* largest);
  /// The softmax down each column, in place.
  void (*column_softmax)(float* numbers, int64_t rows, int64_t columns, bool logarithmic);
  /// Each row of `depth` numbers in `source` times a dense matrix, which has that many rows.
  void (*transform)(const TileTarget& target, const TileView& source, int64_t depth, const float* matrix);
  /// Each row of `out` is the sum of four weighted rows. One of no weight counts as zero, even if it is infinite.
  void (*blend_fours)(const float* base, std::span<const WeightedRow> rows, int64_t columns, float* out);
};
const RowKernels& row_kernels();

}  // namespace camshaft::cpu
