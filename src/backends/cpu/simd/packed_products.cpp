#include "backends/cpu/simd/packed_products.h"

#include <array>
#include <utility>

#include "backends/cpu/memory.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/packed_products.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> kWords;
using Words = hn::Vec<decltype(kWords)>;

/// The sums of a block take the registers of a tile, less those of the words being unpacked.
constexpr int kPackedRows = 4;
/// The hardware's prefetcher stops at each page's end, and one row gives too little work to hide that.
constexpr int64_t kPrefetchBytes = 2048;

/// The Float8 in each word's top byte, which is not NaN. Going through float's subnormals would be slow.
HWY_INLINE Floats float8_of(Words words) {
  const Words magnitude = hn::ShiftRight<4>(hn::And(words, hn::Set(kWords, 0x7f000000)));
  const Floats normal = hn::BitCast(kFloats, hn::Add(magnitude, hn::Set(kWords, 0x3c000000)));
  return hn::CopySignToAbs(hn::Min(normal, hn::MulSub(normal, splat(2), splat(0x1p-6F))), hn::BitCast(kFloats, words));
}

/// Code number kIndex of each word.
template <int kBits, bool kIsFloat, int kIndex>
HWY_INLINE Floats code_of(Words words) {
  if constexpr (kIsFloat) return float8_of(hn::ShiftLeft<32 - kBits*(kIndex + 1)>(words));
#if HWY_TARGET == HWY_AVX3
  if constexpr (kBits == 4) {
    // The permutation reads only the low four bits of each index.
    const __m512 values = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
    return {_mm512_permutexvar_ps(kIndex == 0 ? words.raw : hn::ShiftRight<kBits * kIndex>(words).raw, values)};
  }
#endif
  return hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits*(kIndex + 1)>(words)));
}

/// One block of a panel.
struct Record {
  const int32_t* words;
  const float* scales;
  const int8_t* zero_points;

  HWY_INLINE Record(const PackedPanel& panel, int64_t block)
      : words(static_cast<const int32_t*>(advance(panel.records, block * panel.record_bytes()))),
        scales(reinterpret_cast<const float*>(words + panel.words * panel.width)),
        zero_points(panel.has_zero_points ? reinterpret_cast<const int8_t*>(scales + panel.width) : nullptr) {}

  HWY_INLINE Floats scale(int64_t column) const { return hn::LoadU(kFloats, scales + column); }
  HWY_INLINE Floats zero_point(int64_t column) const {
    if (zero_points == nullptr) return splat(0);
    return hn::ConvertTo(kFloats,
                         hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), zero_points + column)));
  }
};

template <int kBits, bool kIsFloat, int kRows, int kVectors>
void multiply_tile(const PackedPanel panel, const PackedRows& rows, int64_t first_row) {
  constexpr int kCodes = 32 / kBits;
  const int64_t pitch = panel.blocks * panel.block_depth();
  const float* a = rows.a + first_row * pitch;
  const float* const block_sums = rows.block_sums + first_row * panel.blocks;
  const int64_t c_pitch = rows.c_pitch;
  float* const c = rows.c + first_row * c_pitch;
  unrolled<kRows, kVectors>([&](int row, int v)
                                CAMSHAFT_INLINED { hn::Store(splat(0), kFloats, c + row * c_pitch + v * kLanes); });

  for (int64_t block = 0; block < panel.blocks; ++block) {
    const Record record(panel, block);
    Floats sums[kRows][kVectors];
    unrolled<kRows, kVectors>([&](int row, int v) CAMSHAFT_INLINED { sums[row][v] = splat(0); });
    const int32_t* b = record.words;
    for (int64_t word = 0; word < panel.words; ++word, b += kVectors * kLanes, a += kCodes) {
      Words words[kVectors];
      unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
        if (v * kLanes % 16 == 0) __builtin_prefetch(advance(b + v * kLanes, kPrefetchBytes));
        words[v] = hn::LoadU(kWords, b + v * kLanes);
      });
      unrolled<kCodes, kVectors>([&](auto k, int v) CAMSHAFT_INLINED {
        const Floats codes = code_of<kBits, kIsFloat, k>(words[v]);
        unrolled<kRows>([&](int row) CAMSHAFT_INLINED {
          sums[row][v] = hn::MulAdd(codes, splat(a[row * pitch + k]), sums[row][v]);
        });
      });
    }
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
      __builtin_prefetch(advance(record.scales + v * kLanes, kPrefetchBytes));
      const Floats scale = record.scale(v * kLanes);
      const Floats zero_point = record.zero_point(v * kLanes);
      unrolled<kRows>([&](int row) CAMSHAFT_INLINED {
        float* const total = c + row * c_pitch + v * kLanes;
        const Floats sum = panel.has_zero_points
                               ? hn::NegMulAdd(zero_point, splat(block_sums[row * panel.blocks + block]), sums[row][v])
                               : sums[row][v];
        hn::Store(hn::MulAdd(sum, scale, hn::Load(kFloats, total)), kFloats, total);
      });
    });
  }
}

template <int kBits, bool kIsFloat, size_t... kIndices>
constexpr auto tile_table(std::index_sequence<kIndices...>) {
  return std::array{multiply_tile<kBits, kIsFloat, kIndices % kPackedRows + 1, kIndices / kPackedRows + 1>...};
}

template <int kBits, bool kIsFloat = false>
void multiply_codes(const PackedPanel& panel, const PackedRows& rows) {
  static constexpr auto kTiles =
      tile_table<kBits, kIsFloat>(std::make_index_sequence<size_t{kPackedRows} * kTileVectors>());
  const auto* const of_this_width = &kTiles[(panel.width / kLanes - 1) * kPackedRows];
  for_each_tile(rows.rows, kPackedRows,
                [&](int64_t first, int64_t count) HWY_ATTR { of_this_width[count - 1](panel, rows, first); });
}

template <int kBits, bool kIsFloat = false>
void unpack_codes(const PackedPanel panel, int64_t first, int64_t count, float* floats) {
  constexpr int kCodes = 32 / kBits;
  for (int64_t block = first / panel.words, word = first % panel.words; count > 0; ++block, word = 0) {
    const Record record(panel, block);
    for (; word < panel.words && count > 0; ++word, --count, floats += kCodes * panel.width) {
      for (int64_t column = 0; column < panel.width; column += kLanes) {
        __builtin_prefetch(advance(record.words + word * panel.width + column, kPrefetchBytes));
        const Words words = hn::LoadU(kWords, record.words + word * panel.width + column);
        const Floats scale = record.scale(column);
        const Floats zero_point = record.zero_point(column);
        unrolled<kCodes>([&](auto k) CAMSHAFT_INLINED {
          hn::Store((code_of<kBits, kIsFloat, k>(words) - zero_point) * scale, kFloats,
                    floats + k * panel.width + column);
        });
      }
    }
  }
}

void multiply(const PackedPanel& panel, const PackedRows& rows) {
  if (panel.is_float8) return multiply_codes<8, true>(panel, rows);
  (panel.bits == 2 ? multiply_codes<2> : panel.bits == 4 ? multiply_codes<4> : multiply_codes<8>)(panel, rows);
}

void unpack(const PackedPanel& panel, int64_t first, int64_t count, float* floats) {
  if (panel.is_float8) return unpack_codes<8, true>(panel, first, count, floats);
  (panel.bits == 2   ? unpack_codes<2>
   : panel.bits == 4 ? unpack_codes<4>
                     : unpack_codes<8>)(panel, first, count, floats);
}

PackedKernels find_packed_kernels() { return {multiply, unpack}; }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_packed_kernels);

const PackedKernels& packed_kernels() {
  static const PackedKernels kernels = HWY_DYNAMIC_DISPATCH(find_packed_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
