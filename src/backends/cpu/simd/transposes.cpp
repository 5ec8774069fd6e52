#include "backends/cpu/simd/transposes.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/transposes.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

/// Calls copy(in, out) for each block of a tile, down the rows. The last blocks overlap those before them, which costs
/// less than masks would.
template <class T, class Copy>
HWY_INLINE void for_each_block(const TileTarget target, const TileView source, int64_t rows, int64_t columns,
                               Copy copy) {
  for (int64_t next_column = 0; next_column < target.columns; next_column += columns) {
    const int64_t column = std::min(next_column, target.columns - columns);
    for (int64_t next_row = 0; next_row < target.rows; next_row += rows) {
      const int64_t row = std::min(next_row, target.rows - rows);
      copy(static_cast<const T*>(source.data) + column * source.step + row,
           static_cast<T*>(target.data) + row * target.pitch + column);
    }
  }
}

/// Transposes the squares that lie in each 128 bits of the vectors load(0), load(1) and so on, and stores their lines.
/// No shuffle crosses 128 bits, which before AVX-512 costs several times as much.
template <class Tag, class Load>
HWY_INLINE void transpose_by_128_bits(Tag tag, Load load, hn::TFromD<Tag>* out, int64_t pitch) {
  constexpr int64_t kSide = 16 / sizeof(*out);
  constexpr int kRounds = std::countr_zero(uint64_t{kSide});
  hn::Vec<Tag> lines[2][kSide];
  unrolled<kSide>([&](auto i) CAMSHAFT_INLINED { lines[0][i] = load(i); });
  unrolled<kRounds, kSide / 2>([&](auto round, auto i) CAMSHAFT_INLINED {
    const auto* const earlier = lines[round % 2];
    lines[(round + 1) % 2][2 * i] = hn::InterleaveLower(tag, earlier[i], earlier[i + kSide / 2]);
    lines[(round + 1) % 2][2 * i + 1] = hn::InterleaveUpper(tag, earlier[i], earlier[i + kSide / 2]);
  });
  unrolled<kSide>([&](auto i) CAMSHAFT_INLINED { hn::StoreU(lines[kRounds % 2][i], tag, out + i * pitch); });
}

/// A square of kLanes, of which only `rows` and `columns` exist unless it is whole.
template <bool kIsWhole>
HWY_INLINE void transpose_square(const float* in, int64_t step, float* out, int64_t pitch, size_t rows,
                                 size_t columns) {
  Floats lines[2][kLanes];
  unrolled<kLanes>([&](auto i) CAMSHAFT_INLINED {
    lines[0][i] = kIsWhole      ? hn::LoadU(kFloats, in + i * step)
                  : i < columns ? Part{rows}.load(in + i * step)
                                : splat(0);
  });
  // Each round rotates the bits of an element's position by one.
  constexpr int kRounds = std::countr_zero(uint64_t{kLanes});
  unrolled<kRounds, kLanes / 2>([&](auto round, auto i) CAMSHAFT_INLINED {
    lines[(round + 1) % 2][i] = hn::ConcatEven(kFloats, lines[round % 2][2 * i + 1], lines[round % 2][2 * i]);
    lines[(round + 1) % 2][i + kLanes / 2] =
        hn::ConcatOdd(kFloats, lines[round % 2][2 * i + 1], lines[round % 2][2 * i]);
  });
  unrolled<kLanes>([&](auto i) CAMSHAFT_INLINED {
    if (kIsWhole) {
      hn::StoreU(lines[kRounds % 2][i], kFloats, out + i * pitch);
    } else if (i < rows) {
      hn::StoreN(lines[kRounds % 2][i], kFloats, out + i * pitch, columns);
    }
  });
}

/// Four numbers from `in` in each 128 bits, which are `spacing` apart in memory.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const float* in, int64_t spacing) {
  if constexpr (hn::MaxLanes(tag) <= 4) {
    return hn::LoadU(tag, in);
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_fours(kHalf, in + hn::MaxLanes(kHalf) / 4 * spacing, spacing),
                       load_fours(kHalf, in, spacing));
  }
}

/// In strips of four rows of kColumns.
template <int64_t kColumns>
void transpose_by_strips(const TileTarget target, const TileView source) {
  for_each_block<float>(target, source, 4, kColumns, [&](const float* in, float* out) CAMSHAFT_INLINED {
    unrolled<kColumns / kLanes>([&](auto part) CAMSHAFT_INLINED {
      const auto load = [&](int64_t i) CAMSHAFT_INLINED {
        return load_fours(kFloats, in + (part * kLanes + i) * source.step, 4 * source.step);
      };
      transpose_by_128_bits(kFloats, load, out + part * kLanes, target.pitch);
    });
  });
}

void transpose_tile(const TileTarget target, const TileView source) {
  constexpr int64_t kLine = 16;
  if (kLanes < kLine && target.rows >= 4 && target.columns >= kLanes) {
    // Whole cache lines are written at once, since a tile's rows may compete for the same cache sets.
    return target.columns >= 2 * kLine ? transpose_by_strips<kLine>(target, source)
                                       : transpose_by_strips<kLanes>(target, source);
  }
  const int64_t rows = std::min(kLanes, target.rows);
  const int64_t columns = std::min(kLanes, target.columns);
  for_each_block<float>(target, source, rows, columns, [&](const float* in, float* out) CAMSHAFT_INLINED {
    if (rows == kLanes && columns == kLanes) {
      transpose_square<true>(in, source.step, out, target.pitch, kLanes, kLanes);
    } else {
      transpose_square<false>(in, source.step, out, target.pitch, rows, columns);
    }
  });
}

/// For elements of another size.
template <class T>
void transpose_other_tile(const TileTarget target, const TileView source) {
  constexpr int64_t kSide = 16 / sizeof(T);
  constexpr int64_t kColumns = std::max<int64_t>(kSide, 8);
  for_each_block<T>(target, source, kSide, kColumns, [&](const T* in, T* out) CAMSHAFT_INLINED {
    constexpr hn::Full128<T> kTag;
    for (int64_t first = 0; first < kColumns; first += kSide) {
      const auto load = [&](int64_t i) CAMSHAFT_INLINED { return hn::LoadU(kTag, in + (first + i) * source.step); };
      transpose_by_128_bits(kTag, load, out + first, target.pitch);
    }
  });
}

void transpose_other(const TileTarget& target, const TileView& source, size_t element_bytes) {
  switch (element_bytes) {
    case 1: return transpose_other_tile<uint8_t>(target, source);
    case 2: return transpose_other_tile<uint16_t>(target, source);
    default: return transpose_other_tile<uint64_t>(target, source);
  }
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(transpose_tile);
HWY_EXPORT(transpose_other);

void copy_transposed(const TileTarget& target, const TileView& source) {
  HWY_DYNAMIC_DISPATCH(transpose_tile)(target, source);
}

void copy_transposed(const TileTarget& target, const TileView& source, size_t element_bytes) {
  HWY_DYNAMIC_DISPATCH(transpose_other)(target, source, element_bytes);
}

}  // namespace camshaft::cpu
#endif
