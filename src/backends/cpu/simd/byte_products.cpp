#include "backends/cpu/simd/byte_products.h"

#include <array>
#include <bit>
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
constexpr hn::Repartition<int16_t, FloatTag> kPairs;
using Sums = hn::Vec<decltype(kSums)>;
using Pairs = hn::Vec<decltype(kPairs)>;

constexpr uint32_t kEvenBytes = 0x00ff00ff;

HWY_INLINE uint32_t quad_at(const uint8_t* bytes) {
  uint32_t quad = 0;
  std::memcpy(&quad, bytes, sizeof(quad));
  return quad;
}

HWY_INLINE Sums splat_quad(uint32_t quad) { return hn::Set(kSums, static_cast<int32_t>(quad)); }

HWY_INLINE int64_t steps_of(const BytePanelProduct& product) {
  return product.segments * divide_up(product.segment_depth, kQuad);
}

/// A tile's way down the panel.
struct PanelWalk {
  const int32_t* b;
  const uint8_t* large_weights;
  const uint8_t* large_levels;
  const uintptr_t* lines;
  uint64_t rate;
  uint64_t progress = 0;
  int64_t step = 0;  ///< In the marks.

  /// How many steps, up to `limit`, come before one whose weights and levels are both large.
  HWY_INLINE int64_t pass_safe_steps(int64_t limit) {
    int64_t count = 0;
    for (; count < limit; count += kMarksAtOnce) {
      uint64_t weights = 0;
      uint64_t levels = 0;
      std::memcpy(&weights, large_weights + step + count, kMarksAtOnce);
      std::memcpy(&levels, large_levels + step + count, kMarksAtOnce);
      if ((weights & levels) == 0) continue;
      count += std::countr_zero(weights & levels) / 8;
      break;
    }
    count = std::min(count, limit);
    step += count;
    return count;
  }

  template <int kVectors>
  HWY_INLINE const int32_t* next_quads() {
    __builtin_prefetch(reinterpret_cast<const void*>(lines[progress >> 16]), 0, 2);
    progress += rate;
    return std::exchange(b, b + kVectors * kLanes);
  }
};

/// Multiplies the even and the odd bytes apart, as 16-bit numbers.
struct Widening {
  static constexpr bool kSaturates = false;
  static constexpr int64_t kQuadsAtOnce = 128;
  using Widened = uint32_t[2][kQuadsAtOnce];

  static HWY_INLINE Sums add_products(Sums sums, Pairs a, Pairs b) {
#if HWY_TARGET == HWY_AVX2
    // Left to itself, GCC multiplies everything first, and runs out of registers.
    __m256i products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums.raw), "=&x"(products) : "x"(a.raw), "x"(b.raw));
#else
    sums += hn::WidenMulPairwiseAdd(kSums, a, b);
#endif
    return sums;
  }

  /// The quads from `first` on of a segment.
  static HWY_INLINE void widen(const uint8_t* a, int64_t depth, int64_t first, int64_t count, Widened& halves) {
    constexpr hn::RebindToUnsigned<FloatTag> kQuads;
    int64_t i = 0;
    for (; i < count && (first + i + kLanes) * kQuad <= depth; i += kLanes) {
      const auto quads = hn::BitCast(kQuads, hn::LoadU(kUnsigned, a + (first + i) * kQuad));
      hn::Store(hn::And(quads, hn::Set(kQuads, kEvenBytes)), kQuads, halves[0] + i);
      hn::Store(hn::BitCast(kQuads, hn::ShiftRight<8>(hn::BitCast(hn::RebindToUnsigned<decltype(kPairs)>(), quads))),
                kQuads, halves[1] + i);
    }
    for (; i < count; ++i) {
      const uint32_t quad = quad_at(a + std::min((first + i) * kQuad, depth - kQuad));
      halves[0][i] = quad & kEvenBytes;
      halves[1][i] = quad >> 8 & kEvenBytes;
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_segment(Sums (&sums)[kRows][kVectors], const uint8_t* const* a, int64_t depth,
                                     PanelWalk& walk) {
    HWY_ALIGN Widened widened[kRows];
    for (int64_t first = 0, quads = divide_up(depth, kQuad); first < quads; first += kQuadsAtOnce) {
      const int64_t count = std::min(kQuadsAtOnce, quads - first);
      for (int row = 0; row < kRows; ++row) widen(a[row], depth, first, count, widened[row]);
      for (int64_t i = 0; i < count; ++i) {
        const int32_t* const b = walk.next_quads<kVectors>();
        unrolled<2>([&](auto half) CAMSHAFT_INLINED {
          Pairs columns[kVectors];
          unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
            const Pairs pairs = hn::BitCast(kPairs, hn::Load(kSums, b + v * kLanes));
            columns[v] = hn::ShiftRight<8>(half == 0 ? hn::ShiftLeft<8>(pairs) : pairs);
          });
          unrolled<kRows, kVectors>([&](int row, int v) CAMSHAFT_INLINED {
            sums[row][v] =
                add_products(sums[row][v], hn::BitCast(kPairs, splat_quad(widened[row][half][i])), columns[v]);
          });
        });
      }
    }
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// Multiplies whole quads with Instructions::add_products().
template <class Instructions>
struct ByQuads {
  static constexpr bool kSaturates = Instructions::kSaturates;

  /// Adds the products of the quads at `k` with those bytes of the weights that are `kept`.
  template <int kRows, int kVectors>
  static HWY_INLINE void add_step(Sums (&sums)[kRows][kVectors], const uint8_t* const (&a)[kRows], int64_t k,
                                  const int32_t* b, uint32_t kept = ~0U) {
    Sums columns[kVectors];
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
      columns[v] = hn::Load(kSums, b + v * kLanes);
      if (kept != ~0U) columns[v] = hn::And(columns[v], splat_quad(kept));
    });
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED {
      const Sums quad = Instructions::load_quad(a[row] + k);
      unrolled<kVectors>(
          [&](int v) CAMSHAFT_INLINED { sums[row][v] = Instructions::add_products(sums[row][v], quad, columns[v]); });
    });
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_segment(Sums (&sums)[kRows][kVectors], const uint8_t* const* table, int64_t depth,
                                     PanelWalk& walk) {
    const uint8_t* a[kRows];
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED { a[row] = table[row]; });
    if constexpr (!kSaturates) {
      for (int64_t k = 0; k < depth; k += kQuad)
        add_step(sums, a, std::min(k, depth - kQuad), walk.next_quads<kVectors>());
    } else {
      for (int64_t k = 0; k < depth; k += kQuad) {
        const int64_t end = k + walk.pass_safe_steps((depth - k) / kQuad) * kQuad;
        for (; k < end; k += kQuad) add_step(sums, a, k, walk.next_quads<kVectors>());
        if (k == depth) break;
        // Where a pair of products might saturate, the even weights take one turn and the odd ones another.
        const int32_t* const b = walk.next_quads<kVectors>();
        add_step(sums, a, std::min(k, depth - kQuad), b, kEvenBytes);
        add_step(sums, a, std::min(k, depth - kQuad), b, ~kEvenBytes);
        ++walk.step;
      }
    }
  }
};

struct PairSums {
  static constexpr bool kSaturates = true;
  /// GCC would load every row's quad early, into registers that the sums need.
  static HWY_INLINE Sums load_quad(const uint8_t* bytes) {
    Sums quad;
    asm volatile("vpbroadcastd %1, %0" : "=v"(quad.raw) : "m"(*reinterpret_cast<const uint8_t(*)[kQuad]>(bytes)));
    return quad;
  }
  static HWY_INLINE Sums add_products(Sums sums, Sums a, Sums b) {
    // In memory, since there is no register to spare.
    HWY_ALIGN static constexpr auto kOnes = [] {
      std::array<int16_t, 2 * kLanes> ones{};
      ones.fill(1);
      return ones;
    }();
    Sums products;
    asm volatile("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
                 : "+v"(sums.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw), "m"(kOnes));
    return sums;
  }
};

// Highway uses VNNI only along with Ice Lake's other extensions, which leaves out Cascade Lake and all of AVX-VNNI.
struct Vnni {
  static constexpr bool kSaturates = false;
  static HWY_INLINE Sums load_quad(const uint8_t* bytes) { return splat_quad(quad_at(bytes)); }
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

template <class Method, int kRows, int kVectors>
void multiply_tile(const BytePanelProduct& product, int64_t first_row, const Prefetches& prefetches) {
  Sums sums[kRows][kVectors];
  unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
    const Sums start = hn::Load(kSums, product.column_sums + v * kLanes) * hn::Set(kSums, -product.zero_point);
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED { sums[row][v] = start; });
  });

  PanelWalk walk{reinterpret_cast<const int32_t*>(product.b), product.large_weights.steps, nullptr, prefetches.lines,
                 prefetches.rate};
  if (Method::kSaturates) walk.large_levels = product.large_levels.steps + first_row * steps_of(product);
  for (int64_t segment = 0; segment < product.segments; ++segment)
    Method::add_segment(sums, product.a + segment * product.rows + first_row, product.segment_depth, walk);

  const int64_t c_pitch = product.c_pitch;
  int32_t* const c = product.c + first_row * c_pitch;
  unrolled<kRows, kVectors>([&](int row, int v)
                                CAMSHAFT_INLINED { hn::Store(sums[row][v], kSums, c + row * c_pitch + v * kLanes); });
}

template <class Method, size_t... kIndices>
constexpr auto tile_table(std::index_sequence<kIndices...>) {
  return std::array{multiply_tile<Method, kIndices % kTileRows + 1, kIndices / kTileRows + 1>...};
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
  static constexpr auto kTiles = tile_table<Method>(std::make_index_sequence<size_t{kTileRows} * kTileVectors>());
  const auto* const of_this_width = &kTiles[(product.width / kLanes - 1) * kTileRows];
  for_each_prefetching_tile(product.rows, kTileRows, steps_of(product), product.lookahead,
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

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// With fewer rows, a step costs less than its branch.
constexpr int64_t kLeastRowsForPairs = 3;

/// Marks one segment of some rows. What does not fill a vector is marked unseen.
void mark_segment(const uint8_t* const* a, int64_t rows, int64_t depth, uint8_t* marks) {
  const hn::Rebind<uint8_t, FloatTag> narrow;
  const auto ones = hn::Set(hn::RebindToSigned<decltype(kUnsigned)>(), 1);
  int64_t step = 0;
  for (; (step + kLanes) * kQuad <= depth; step += kLanes) {
    Pairs largest = hn::Zero(kPairs);
    for (int64_t row = 0; row < rows; ++row)
      largest = hn::Max(largest, hn::SatWidenMulPairwiseAdd(kPairs, hn::LoadU(kUnsigned, a[row] + step * kQuad), ones));
    const Sums is_large = hn::BitCast(kSums, hn::VecFromMask(kPairs, largest > hn::Set(kPairs, kLargestLevelSum)));
    hn::StoreU(hn::DemoteTo(narrow, hn::IfThenZeroElse(is_large == hn::Zero(kSums), splat_quad(1))), narrow,
               marks + step);
  }
  std::fill(marks + step, marks + divide_up(depth, kQuad), 1);
}

SaturationMarks mark_levels(const BytePanelProduct& product, uint8_t* marks) {
  if (product.rows < kLeastRowsForPairs) return {};
  const int64_t steps = steps_of(product);
  int64_t marked = 0;
  for_each_tile(product.rows, kTileRows, [&](int64_t first, int64_t rows) HWY_ATTR {
    uint8_t* const of_tile = marks + first * steps;
    for (int64_t segment = 0; segment < product.segments; ++segment) {
      mark_segment(product.a + segment * product.rows + first, rows, product.segment_depth,
                   of_tile + segment * divide_up(product.segment_depth, kQuad));
    }
    marked += rows * std::count(of_tile, of_tile + steps, 1);
  });
  return {marks, 2 * marked > product.rows * steps};
}

/// Where most steps might saturate, widening them all is quicker, if that takes whole vectors.
void multiply_without_vnni(const BytePanelProduct& product) {
  const bool are_most_large = product.large_weights.are_most && product.large_levels.are_most;
  const bool widens =
      product.large_levels.steps == nullptr || (are_most_large && product.segment_depth >= kLanes * kQuad);
  widens ? multiply<Widening>(product) : multiply<ByQuads<PairSums>>(product);
}

ByteKernels find_byte_kernels() {
  if (may_use_vnni(kLanes * kQuad)) return {"VNNI", kTileRows, multiply<ByQuads<Vnni>>, sum_rows};
  return {"16-bit pairs", kTileRows, multiply_without_vnni, sum_rows, mark_levels};
}
#else
ByteKernels find_byte_kernels() { return {"widened", kTileRows, multiply<Widening>, sum_rows}; }
#endif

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
