#include "backends/cpu/simd/byte_products.h"

#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_products.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> kSums;
constexpr hn::Repartition<uint8_t, FloatTag> kUnsigned;
constexpr hn::Repartition<int8_t, FloatTag> kSigned;
using Sums = hn::Vec<decltype(kSums)>;

/// Widens the bytes to 16 bits first. vpmaddubsw would be quicker, but it saturates.
struct Portable {
  static constexpr const char* kName = "widened";
  /// The widened weights take the registers of two rows.
  static constexpr int kRows = kTileRows - 2;
  static HWY_INLINE Sums add_products(Sums sums, Sums a, Sums b) {
    return hn::SumOfMulQuadAccumulate(kSums, hn::BitCast(kUnsigned, a), hn::BitCast(kSigned, b), sums);
  }
};

// Highway uses VNNI only along with Ice Lake's other extensions, which leaves out Cascade Lake and all of AVX-VNNI.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct Vnni {
  static constexpr const char* kName = "VNNI";
  static constexpr int kRows = kTileRows;
  static HWY_INLINE Sums add_products(Sums sums, Sums a, Sums b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sums;
  }
};
#endif

HWY_INLINE Sums splat_quad(const uint8_t* bytes) {
  int32_t quad = 0;
  std::memcpy(&quad, bytes, sizeof(quad));
  return hn::Set(kSums, quad);
}

template <class Method, int kRows, int kVectors>
void multiply_tile(const BytePanelProduct& product, int64_t first_row, const Prefetches& prefetches) {
  Sums sums[kRows][kVectors];
  unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
    const Sums start = hn::Load(kSums, product.column_sums + v * kLanes) * hn::Set(kSums, -product.zero_point);
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED { sums[row][v] = start; });
  });

  const auto* b = reinterpret_cast<const int32_t*>(product.b);
  const uint64_t rate = prefetches.rate;
  uint64_t progress = 0;
  const int64_t depth = product.segment_depth;
  for (int64_t segment = 0; segment < product.segments; ++segment) {
    const uint8_t* const* const table = product.a + segment * product.rows + first_row;
    const uint8_t* a[kRows];
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED { a[row] = table[row]; });
    for (int64_t next = 0; next < depth; next += kQuad, b += kVectors * kLanes, progress += rate) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetches.lines[progress >> 16]), 0, 2);
      const int64_t k = std::min(next, depth - kQuad);
      Sums columns[kVectors];
      unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { columns[v] = hn::Load(kSums, b + v * kLanes); });
      unrolled<kRows>([&](int row) CAMSHAFT_INLINED {
        const Sums quad = splat_quad(a[row] + k);
        unrolled<kVectors>(
            [&](int v) CAMSHAFT_INLINED { sums[row][v] = Method::add_products(sums[row][v], quad, columns[v]); });
      });
    }
  }

  const int64_t c_pitch = product.c_pitch;
  int32_t* const c = product.c + first_row * c_pitch;
  unrolled<kRows, kVectors>([&](int row, int v)
                                CAMSHAFT_INLINED { hn::Store(sums[row][v], kSums, c + row * c_pitch + v * kLanes); });
}

template <class Method, size_t... kIndices>
constexpr auto tile_table(std::index_sequence<kIndices...>) {
  return std::array{multiply_tile<Method, kIndices % Method::kRows + 1, kIndices / Method::kRows + 1>...};
}

void subtract_row_terms(const BytePanelProduct product) {
  for (int64_t column = 0; column < product.width; column += kLanes) {
    const Sums zero_points = hn::Load(kSums, product.b_zero_points + column);
    for (int64_t row = 0; row < product.rows; ++row) {
      int32_t* const c = product.c + row * product.c_pitch + column;
      hn::Store(hn::Load(kSums, c) - zero_points * hn::Set(kSums, product.row_sums[row]), kSums, c);
    }
  }
}

template <class Method>
void multiply(const BytePanelProduct& product) {
  static constexpr auto kTiles = tile_table<Method>(std::make_index_sequence<size_t{Method::kRows} * kTileVectors>());
  const auto* const of_this_width = &kTiles[(product.width / kLanes - 1) * Method::kRows];
  const int64_t steps = product.segments * divide_up(product.segment_depth, kQuad);
  for_each_prefetching_tile(product.rows, Method::kRows, steps, product.lookahead,
                            [&](int64_t first, int64_t rows, const Prefetches& prefetches)
                                HWY_ATTR { of_this_width[rows - 1](product, first, prefetches); });
  if (product.b_zero_points != nullptr) subtract_row_terms(product);
}

void sum_rows(const BytePanelProduct& product, int32_t* sums) {
  const hn::Repartition<uint64_t, FloatTag> wide;
  constexpr int64_t kBytes = kLanes * kQuad;
  for (int64_t row = 0; row < product.rows; ++row) {
    auto total = hn::Zero(wide);
    for (int64_t segment = 0; segment < product.segments; ++segment) {
      const uint8_t* const a = product.a[segment * product.rows + row];
      for (int64_t k = 0; k < product.segment_depth; k += kBytes) {
        total += hn::SumsOf8(hn::LoadN(kUnsigned, a + k, std::min(kBytes, product.segment_depth - k)));
      }
    }
    sums[row] = static_cast<int32_t>(hn::ReduceSum(wide, total) -
                                     product.segments * product.segment_depth * product.zero_point);
  }
}

template <class Method>
ByteKernels kernels_of() {
  return {.name = Method::kName, .tile_rows = Method::kRows, .multiply = multiply<Method>, .sum_rows = sum_rows};
}

ByteKernels find_byte_kernels() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (may_use_vnni(kLanes * kQuad)) return kernels_of<Vnni>();
#endif
  return kernels_of<Portable>();
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_byte_kernels);

const ByteKernels& byte_kernels() {
  static const ByteKernels kernels = HWY_DYNAMIC_DISPATCH(find_byte_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
