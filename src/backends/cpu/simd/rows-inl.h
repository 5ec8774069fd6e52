// The RowKernels. Highway includes this file once for each target.
#if defined(CAMSHAFT_SIMD_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAMSHAFT_SIMD_ROWS_INL_H
#undef CAMSHAFT_SIMD_ROWS_INL_H
#else
#define CAMSHAFT_SIMD_ROWS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/vector_maps.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {

/// The sum of `term(position, lanes)` over a row. Runs of floats are added up as doubles, so a long row is as accurate
/// as a short one.
template <class Term>
HWY_INLINE double sum_over(int64_t count, const Term& term) {
  constexpr int64_t kRun = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    Floats sum = splat(0);
    for_each_vector(std::min(kRun, count - first),
                    [&](int64_t i, auto lanes) HWY_ATTR { sum += lanes.kept(term(first + i, lanes), splat(0)); });
    total += hn::ReduceSum(kFloats, sum);
  }
  return total;
}

/// A NaN may be passed over.
HWY_INLINE float largest_of(const float* in, int64_t count) {
  Floats largest = splat(-kInfinity);
  for_each_vector(count, [&](int64_t i, auto lanes)
                             HWY_ATTR { largest = hn::Max(lanes.kept(lanes.load(in + i), largest), largest); });
  return hn::ReduceMax(kFloats, largest);
}

/// Stores exp(in - shift), and returns its sum.
HWY_INLINE double exponentiate(const float* in, float* out, int64_t count, float shift) {
  return sum_over(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Floats weight = exp_of_negative(lanes.load(in + i) - splat(shift));
    lanes.store(weight, out + i);
    return weight;
  });
}

inline void softmax_rows(const float* in, float* out, int64_t rows, int64_t columns, bool logarithmic) {
  for (int64_t row = 0; row < rows; ++row, in += columns, out += columns) {
    const float largest = largest_of(in, columns);
    if (!logarithmic) {
      const Floats scale = splat(static_cast<float>(1 / exponentiate(in, out, columns, largest)));
      for_each_vector(columns,
                      [&](int64_t i, auto lanes) HWY_ATTR { lanes.store(lanes.load(out + i) * scale, out + i); });
      continue;
    }
    const auto shifted = [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(in + i) - splat(largest); };
    const double total =
        sum_over(columns, [&](int64_t i, auto lanes) HWY_ATTR { return exp_of_negative(shifted(i, lanes)); });
    const Floats log_total = splat(static_cast<float>(std::log(total)));
    for_each_vector(columns,
                    [&](int64_t i, auto lanes) HWY_ATTR { lanes.store(shifted(i, lanes) - log_total, out + i); });
  }
}

inline void column_softmax(float* numbers, int64_t rows, int64_t columns, bool logarithmic) {
  for_each_vector(columns, [&](int64_t column, auto lanes) HWY_ATTR {
    float* const first = numbers + column;
    const float* const end = first + rows * columns;
    Floats largest = splat(-kInfinity);
    for (const float* at = first; at < end; at += columns) largest = hn::Max(lanes.load(at), largest);
    Floats total = splat(0);
    for (float* at = first; at < end; at += columns) {
      const Floats shifted = lanes.load(at) - largest;
      const Floats weight = exp_of_negative(shifted);
      total += weight;
      lanes.store(logarithmic ? shifted : weight, at);
    }
    const Floats term =
        logarithmic ? hn::IfThenElse(hn::IsNaN(total), total, hn::Log(kFloats, total)) : splat(1) / total;
    for (float* at = first; at < end; at += columns)
      lanes.store(logarithmic ? lanes.load(at) - term : lanes.load(at) * term, at);
  });
}

inline void normalize_rows(const float* in, float* out, int64_t rows, int64_t columns, double epsilon, bool centered) {
  const double share = 1 / static_cast<double>(columns);
  for (int64_t row = 0; row < rows; ++row, in += columns, out += columns) {
    Floats mean = splat(0);
    const auto deviation = [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(in + i) - mean; };
    if (centered) {
      // Relative to the first element, a large offset that the whole row shares costs no precision.
      const float center = std::isfinite(in[0]) ? in[0] : 0;
      mean = splat(center);
      mean = splat(static_cast<float>(center + sum_over(columns, deviation) * share));
    }
    const double squares =
        sum_over(columns, [&](int64_t i, auto lanes) HWY_ATTR { return deviation(i, lanes) * deviation(i, lanes); });
    const Floats scale = splat(static_cast<float>(1 / std::sqrt(squares * share + epsilon)));
    for_each_vector(columns,
                    [&](int64_t i, auto lanes) HWY_ATTR { lanes.store(deviation(i, lanes) * scale, out + i); });
  }
}

inline void column_moments(const float* in, int64_t rows, int64_t columns, float* centers, float* sums,
                           float* squares) {
  // Rows go outermost in the first pass, which reads from memory and so should read in order.
  std::fill_n(centers, columns, 0.0F);
  const Floats share = splat(1 / static_cast<float>(rows));
  for (const float* row = in; row != in + rows * columns; row += columns) {
    for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::MulAdd(lanes.load(row + i), share, lanes.load(centers + i)), centers + i);
    });
  }
  for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
    const Floats center = lanes.load(centers + i);
    Floats sum = splat(0);
    Floats square = splat(0);
    for (int64_t row = 0; row < rows; ++row) {
      const Floats difference = lanes.load(in + row * columns + i) - center;
      sum += difference;
      square = hn::MulAdd(difference, difference, square);
    }
    lanes.store(sum, sums + i);
    lanes.store(square, squares + i);
  });
}

inline void standardize_columns(const float* in, float* out, int64_t rows, int64_t columns, const float* means,
                                const float* scales) {
  for (int64_t row = 0; row < rows; ++row, in += columns, out += columns) {
    for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.store((lanes.load(in + i) - lanes.load(means + i)) * lanes.load(scales + i), out + i);
    });
  }
}

inline int64_t first_extreme(const float* in, int64_t count, bool finds_largest) {
  const Floats flip = splat(finds_largest ? 0.0F : -0.0F);
  Floats largest = splat(-kInfinity);
  auto any_nan = hn::MaskFalse(kFloats);
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Floats x = lanes.kept(hn::Xor(lanes.load(in + i), flip), splat(-kInfinity));
    largest = hn::Max(x, largest);
    any_nan = hn::Or(any_nan, hn::IsNaN(x));
  });
  const bool has_nan = !hn::AllFalse(kFloats, any_nan);
  const Floats extreme = hn::Xor(hn::MaxOfLanes(kFloats, largest), flip);
  for (int64_t i = 0;; i += kLanes) {
    const Floats x = hn::LoadN(kFloats, in + i, count - i);
    const intptr_t found = hn::FindFirstTrue(kFloats, has_nan ? hn::IsNaN(x) : x == extreme);
    if (found >= 0) return i + found;
  }
}

inline int64_t first_beyond(const float* in, int64_t count, float bar, bool is_above) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats x = hn::LoadU(kFloats, in + i);
    const auto is_within = is_above ? x <= splat(bar) : x >= splat(bar);
    if (!hn::AllTrue(kFloats, is_within))
      return i + static_cast<int64_t>(hn::FindKnownFirstTrue(kFloats, hn::Not(is_within)));
  }
  while (i < count && (is_above ? in[i] <= bar : in[i] >= bar)) ++i;
  return i;
}

inline void track_extremes(const float* in, int64_t columns, bool finds_largest, int32_t row, float* extremes,
                           int32_t* positions) {
  const hn::RebindToSigned<FloatTag> integers;
  for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
    const Floats x = lanes.load(in + i);
    const Floats best = lanes.load(extremes + i);
    const auto beats = hn::AndNot(hn::IsNaN(best), hn::Or(hn::IsNaN(x), finds_largest ? x > best : x < best));
    lanes.store(hn::IfThenElse(beats, x, best), extremes + i);
    lanes.store(
        hn::IfThenElse(hn::RebindMask(integers, beats), hn::Set(integers, row), lanes.load(integers, positions + i)),
        positions + i);
  });
}

inline void add_weighted(const float* base, std::span<const WeightedRow> rows, int64_t columns, float* sums) {
  for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
    Floats sum = lanes.load(sums + i);
    for (const WeightedRow& row : rows) sum = hn::MulAdd(splat(row.weight), lanes.load(base + row.offset + i), sum);
    lanes.store(sum, sums + i);
  });
}

inline void blend_fours(const float* base, std::span<const WeightedRow> rows, int64_t columns, float* out) {
  for (; !rows.empty(); rows = rows.subspan(4), out += columns) {
    const WeightedRow four[] = {rows[0], rows[1], rows[2], rows[3]};
    fill_row(out, columns, [&](int64_t i, auto lanes) HWY_ATTR {
      Floats sum = splat(0);
      unrolled<4>([&](int j) CAMSHAFT_INLINED {
        const Floats weight = splat(four[j].weight);
        sum = hn::MulAdd(weight, hn::IfThenZeroElse(weight == splat(0), lanes.load(base + four[j].offset + i)), sum);
      });
      return sum;
    });
  }
}

inline void row_extremes(const float* in, int64_t rows, int64_t columns, bool finds_largest, float* out) {
  constexpr int kVectors = 4;
  const Floats flip = splat(finds_largest ? 0.0F : -0.0F);
  const int64_t grouped = columns - columns % (kVectors * kLanes);
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    Floats largest[kVectors];
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { largest[v] = splat(-kInfinity); });
    for (int64_t i = 0; i < grouped; i += kVectors * kLanes) {
      unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
        largest[v] = larger_or_nan(hn::Xor(hn::LoadU(kFloats, in + i + v * kLanes), flip), largest[v]);
      });
    }
    Floats all = larger_or_nan(larger_or_nan(largest[0], largest[1]), larger_or_nan(largest[2], largest[3]));
    for_each_vector(columns - grouped, [&](int64_t i, auto lanes) HWY_ATTR {
      all = larger_or_nan(lanes.kept(hn::Xor(lanes.load(in + grouped + i), flip), all), all);
    });
    const bool has_nan = !hn::AllFalse(kFloats, hn::IsNaN(all));
    out[row] =
        has_nan ? std::numeric_limits<float>::quiet_NaN() : hn::GetLane(hn::Xor(hn::MaxOfLanes(kFloats, all), flip));
  }
}

inline void both_extremes(const float* in, int64_t count, float* smallest, float* largest) {
  constexpr int kVectors = 4;
  Floats lows[kVectors];
  Floats highs[kVectors];
  unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { lows[v] = highs[v] = splat(in[0]); });
  auto any_nan = hn::MaskFalse(kFloats);
  const auto take = [&](int v, Floats a, Floats b) CAMSHAFT_INLINED {
    lows[v] = hn::Min(lows[v], hn::Min(a, b));
    highs[v] = hn::Max(highs[v], hn::Max(a, b));
    any_nan = hn::Or(any_nan, hn::IsEitherNaN(a, b));
  };
  int64_t i = 0;
  for (; i + 2 * kVectors * kLanes <= count; i += 2 * kVectors * kLanes) {
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
      take(v, hn::LoadU(kFloats, in + i + 2 * v * kLanes), hn::LoadU(kFloats, in + i + (2 * v + 1) * kLanes));
    });
  }
  for_each_vector(count - i, [&](int64_t j, auto lanes)
                                 HWY_ATTR { take(0, lanes.kept(lanes.load(in + i + j), splat(in[0])), splat(in[0])); });
  *smallest = hn::ReduceMin(kFloats, hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3])));
  *largest = hn::ReduceMax(kFloats, hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3])));
  if (!hn::AllFalse(kFloats, any_nan)) *smallest = *largest = std::numeric_limits<float>::quiet_NaN();
}

inline void row_sums(const float* in, int64_t rows, int64_t columns, float* out) {
  // Runs are added up by halves, so that few additions lie between any number and the sum.
  constexpr int64_t kRun = 16 * kLanes;
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    Floats sum = splat(0);
    int64_t first = 0;
    for (; first + kRun <= columns; first += kRun) {
      const auto at = [&](int v) CAMSHAFT_INLINED { return hn::LoadU(kFloats, in + first + v * kLanes); };
      const auto four = [&](int v) CAMSHAFT_INLINED { return (at(v) + at(v + 1)) + (at(v + 2) + at(v + 3)); };
      sum += (four(0) + four(4)) + (four(8) + four(12));
    }
    Floats rest = splat(0);
    for_each_vector(columns - first, [&](int64_t i, auto lanes) HWY_ATTR { rest += lanes.load(in + first + i); });
    out[row] = hn::ReduceSum(kFloats, sum + rest);
  }
}

/// For kRows rows, and as many of the target's columns as one vector holds.
template <int kRows, class Tag>
HWY_INLINE void transform_group(Tag tag, const TileTarget target, const TileView source, int64_t depth,
                                const TileView matrix) {
  hn::Vec<Tag> sums[kRows];
  unrolled<kRows>([&](int i) CAMSHAFT_INLINED { sums[i] = hn::Zero(tag); });
  for (int64_t k = 0; k < depth; ++k) {
    const auto weights = hn::LoadN(tag, static_cast<const float*>(matrix.data) + k * matrix.pitch, target.columns);
    unrolled<kRows>([&](int i) CAMSHAFT_INLINED {
      sums[i] =
          hn::MulAdd(hn::Set(tag, static_cast<const float*>(source.data)[i * source.pitch + k]), weights, sums[i]);
    });
  }
  unrolled<kRows>([&](int i) CAMSHAFT_INLINED {
    hn::StoreN(sums[i], tag, static_cast<float*>(target.data) + i * target.pitch, target.columns);
  });
}

/// Two whole vectors of kRows rows, which share each element of the source. The second begins `gap` after the first.
template <int kRows>
HWY_INLINE void transform_pair(float* out, int64_t pitch, const TileView source, int64_t depth, const TileView matrix,
                               int64_t gap) {
  Floats sums[kRows][2];
  unrolled<kRows, 2>([&](int i, int side) CAMSHAFT_INLINED { sums[i][side] = splat(0); });
  for (int64_t k = 0; k < depth; ++k) {
    const float* const weights = static_cast<const float*>(matrix.data) + k * matrix.pitch;
    unrolled<kRows, 2>([&](int i, int side) CAMSHAFT_INLINED {
      sums[i][side] = hn::MulAdd(splat(static_cast<const float*>(source.data)[i * source.pitch + k]),
                                 hn::LoadU(kFloats, weights + side * gap), sums[i][side]);
    });
  }
  unrolled<kRows, 2>([&](int i, int side)
                         CAMSHAFT_INLINED { hn::StoreU(sums[i][side], kFloats, out + i * pitch + side * gap); });
}

/// For rows longer than a vector. The last vectors overlap, which costs less than masks would.
inline void transform_long_rows(const TileTarget target, const TileView source, int64_t depth, const float* matrix) {
  constexpr int kRows = 6;
  const int64_t last = target.columns - kLanes;
  for (int64_t next = 0; next < target.columns; next += 2 * kLanes) {
    const int64_t column = std::min(next, last);
    const int64_t gap = std::min(kLanes, last - column);
    const TileView weights{matrix + column, target.columns};
    for (int64_t row = 0; row < target.rows; row += row + kRows <= target.rows ? kRows : 1) {
      float* const out = static_cast<float*>(target.data) + row * target.pitch + column;
      const TileView in{static_cast<const float*>(source.data) + row * source.pitch, source.pitch};
      row + kRows <= target.rows ? transform_pair<kRows>(out, target.pitch, in, depth, weights, gap)
                                 : transform_pair<1>(out, target.pitch, in, depth, weights, gap);
    }
  }
}

inline void transform_rows(const TileTarget& tile, const TileView& view, int64_t depth, const float* matrix) {
  constexpr int kRows = 8;
  const TileTarget target = tile;
  const TileView source = view;
  if (target.columns > kLanes) return transform_long_rows(target, source, depth, matrix);
  const auto transform = [&](auto tag) CAMSHAFT_INLINED {
    for (int64_t row = 0; row < target.rows; row += row + kRows <= target.rows ? kRows : 1) {
      const TileTarget out{static_cast<float*>(target.data) + row * target.pitch, target.pitch, 0, target.columns};
      const TileView in{static_cast<const float*>(source.data) + row * source.pitch, source.pitch};
      const TileView weights{matrix, target.columns};
      row + kRows <= target.rows ? transform_group<kRows>(tag, out, in, depth, weights)
                                 : transform_group<1>(tag, out, in, depth, weights);
    }
  };
  target.columns <= kLanes / 2 ? transform(hn::Half<FloatTag>()) : transform(kFloats);
}

inline void integer_row_sums(const uint32_t* in, int64_t rows, int64_t columns, uint32_t* out) {
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < columns; ++i) sum += in[i];
    out[row] = sum;
  }
}

template <int kRows>
HWY_INLINE void add_to_totals(const float* in, int64_t columns, int64_t pitch, double* totals, float* out) {
  constexpr hn::ScalableTag<double> kWide;
  constexpr hn::Rebind<float, decltype(kWide)> kNarrow;
  constexpr int64_t kStep = hn::MaxLanes(kWide);
  const auto add = [&](int64_t i, auto lanes) CAMSHAFT_INLINED {
    auto total = lanes.load(kWide, totals + i);
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED {
      total += hn::PromoteTo(kWide, lanes.load(kNarrow, in + row * pitch + i));
      lanes.store(hn::DemoteTo(kNarrow, total), out + row * pitch + i);
    });
    lanes.store(total, totals + i);
  };
  int64_t i = 0;
  for (; i + kStep <= columns; i += kStep) add(i, Whole{});
  if (i < columns) add(i, Part{static_cast<size_t>(columns - i)});
}

inline void running_sums(const float* in, int64_t rows, int64_t columns, int64_t pitch, double* totals, float* out) {
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows)
    add_to_totals<kRows>(in + row * pitch, columns, pitch, totals, out + row * pitch);
  for (; row < rows; ++row) add_to_totals<1>(in + row * pitch, columns, pitch, totals, out + row * pitch);
}

}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
