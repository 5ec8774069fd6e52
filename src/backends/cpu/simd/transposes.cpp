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

/// Four rows of kLanes. No shuffle crosses 128 bits, which before AVX-512 costs several times as much.
HWY_INLINE void transpose_strip(const float* in, int64_t step, float* out, int64_t pitch) {
  Floats lines[2][4];
  unrolled<4>([&](auto i) CAMSHAFT_INLINED { lines[0][i] = load_fours(kFloats, in + i * step, 4 * step); });
  unrolled<2, 2>([&](auto round, auto i) CAMSHAFT_INLINED {
    lines[1 - round][2 * i] = hn::InterleaveLower(kFloats, lines[round][i], lines[round][i + 2]);
    lines[1 - round][2 * i + 1] = hn::InterleaveUpper(kFloats, lines[round][i], lines[round][i + 2]);
  });
  unrolled<4>([&](auto i) CAMSHAFT_INLINED { hn::StoreU(lines[0][i], kFloats, out + i * pitch); });
}

/// kColumns at a time, down the rows. The last strips overlap those before them.
template <int64_t kColumns>
void transpose_by_strips(const TileTarget target, const TileView source) {
  for (int64_t next_column = 0; next_column < target.columns; next_column += kColumns) {
    const int64_t column = std::min(next_column, target.columns - kColumns);
    for (int64_t next_row = 0; next_row < target.rows; next_row += 4) {
      const int64_t row = std::min(next_row, target.rows - 4);
      const float* const in = static_cast<const float*>(source.data) + column * source.step + row;
      float* const out = static_cast<float*>(target.data) + row * target.pitch + column;
      unrolled<kColumns / kLanes>([&](auto i) CAMSHAFT_INLINED {
        transpose_strip(in + i * kLanes * source.step, source.step, out + i * kLanes, target.pitch);
      });
    }
  }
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
  // The last square of a line overlaps the one before it, which costs less than masks would.
  for (int64_t next_column = 0; next_column < target.columns; next_column += kLanes) {
    const int64_t column = std::min(next_column, target.columns - columns);
    for (int64_t next_row = 0; next_row < target.rows; next_row += kLanes) {
      const int64_t row = std::min(next_row, target.rows - rows);
      const float* const in = static_cast<const float*>(source.data) + column * source.step + row;
      float* const out = static_cast<float*>(target.data) + row * target.pitch + column;
      if (rows == kLanes && columns == kLanes) {
        transpose_square<true>(in, source.step, out, target.pitch, kLanes, kLanes);
      } else {
        transpose_square<false>(in, source.step, out, target.pitch, rows, columns);
      }
    }
  }
}

/// A square of elements of another size, with 16 bytes to a line.
template <class T>
HWY_INLINE void transpose_128_bits(const T* in, int64_t step, T* out, int64_t pitch) {
  constexpr hn::Full128<T> kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  constexpr int kRounds = std::countr_zero(uint64_t{kSide});
  hn::Vec<hn::Full128<T>> lines[2][kSide];
  unrolled<kSide>([&](auto i) CAMSHAFT_INLINED { lines[0][i] = hn::LoadU(kTag, in + i * step); });
  unrolled<kRounds, kSide / 2>([&](auto round, auto i) CAMSHAFT_INLINED {
    const auto* const earlier = lines[round % 2];
    lines[(round + 1) % 2][2 * i] = hn::InterleaveLower(kTag, earlier[i], earlier[i + kSide / 2]);
    lines[(round + 1) % 2][2 * i + 1] = hn::InterleaveUpper(kTag, earlier[i], earlier[i + kSide / 2]);
  });
  unrolled<kSide>([&](auto i) CAMSHAFT_INLINED { hn::StoreU(lines[kRounds % 2][i], kTag, out + i * pitch); });
}

template <class T>
void transpose_other_tile(const TileTarget target, const TileView source) {
  constexpr int64_t kSide = 16 / sizeof(T);
  constexpr int64_t kColumns = std::max<int64_t>(kSide, 8);
  for (int64_t next_column = 0; next_column < target.columns; next_column += kColumns) {
    const int64_t column = std::min(next_column, target.columns - kColumns);
    for (int64_t next_row = 0; next_row < target.rows; next_row += kSide) {
      const int64_t row = std::min(next_row, target.rows - kSide);
      const T* const in = static_cast<const T*>(source.data) + column * source.step + row;
      T* const out = static_cast<T*>(target.data) + row * target.pitch + column;
      for (int64_t i = 0; i < kColumns; i += kSide)
        transpose_128_bits(in + i * source.step, source.step, out + i, target.pitch);
    }
  }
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
