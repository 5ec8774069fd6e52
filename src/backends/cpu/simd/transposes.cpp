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
                  : i < columns ? hn::LoadN(kFloats, in + i * step, rows)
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

void transpose_tile(const TileTarget target, const TileView source) {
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

/// The same for whole squares of narrower elements, with 16 bytes to a line.
template <class T>
void transpose_narrow_tile(const TileTarget target, const TileView source) {
  constexpr hn::Full128<T> kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  constexpr int kRounds = std::countr_zero(uint64_t{kSide});
  for (int64_t next_column = 0; next_column < target.columns; next_column += kSide) {
    const int64_t column = std::min(next_column, target.columns - kSide);
    for (int64_t next_row = 0; next_row < target.rows; next_row += kSide) {
      const int64_t row = std::min(next_row, target.rows - kSide);
      const T* const in = static_cast<const T*>(source.data) + column * source.step + row;
      T* const out = static_cast<T*>(target.data) + row * target.pitch + column;
      hn::Vec<hn::Full128<T>> lines[2][kSide];
      unrolled<kSide>([&](auto i) CAMSHAFT_INLINED { lines[0][i] = hn::LoadU(kTag, in + i * source.step); });
      unrolled<kRounds, kSide / 2>([&](auto round, auto i) CAMSHAFT_INLINED {
        const auto* const earlier = lines[round % 2];
        lines[(round + 1) % 2][2 * i] = hn::InterleaveLower(kTag, earlier[i], earlier[i + kSide / 2]);
        lines[(round + 1) % 2][2 * i + 1] = hn::InterleaveUpper(kTag, earlier[i], earlier[i + kSide / 2]);
      });
      unrolled<kSide>([&](auto i)
                          CAMSHAFT_INLINED { hn::StoreU(lines[kRounds % 2][i], kTag, out + i * target.pitch); });
    }
  }
}

void transpose_narrow(const TileTarget& target, const TileView& source, size_t element_bytes) {
  element_bytes == 1 ? transpose_narrow_tile<uint8_t>(target, source) : transpose_narrow_tile<uint16_t>(target, source);
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(transpose_tile);
HWY_EXPORT(transpose_narrow);

void copy_transposed(const TileTarget& target, const TileView& source) {
  HWY_DYNAMIC_DISPATCH(transpose_tile)(target, source);
}

void copy_narrow_transposed(const TileTarget& target, const TileView& source, size_t element_bytes) {
  HWY_DYNAMIC_DISPATCH(transpose_narrow)(target, source, element_bytes);
}

}  // namespace camshaft::cpu
#endif
