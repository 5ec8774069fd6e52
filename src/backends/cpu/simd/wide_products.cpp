#include "backends/cpu/simd/wide_products.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/wide_products.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 4;
constexpr int kTileColumns = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 3;

template <int kRows, int kColumns, class T>
HWY_INLINE void multiply_tile(const WideProduct<T>& product, int64_t row, int64_t column) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  const int64_t depth = product.depth;
  const T* const a = product.a + row * depth;
  const T* const b = product.b + column * depth;
  hn::Vec<hn::ScalableTag<T>> sums[kRows * kColumns];
  unrolled<kRows * kColumns>([&](auto i) CAMSHAFT_INLINED { sums[i] = hn::Zero(kTag); });
  const auto add = [&](const auto& load) CAMSHAFT_INLINED {
    unrolled<kRows, kColumns>([&](auto i, auto j) CAMSHAFT_INLINED {
      sums[i * kColumns + j] = hn::MulAdd(load(a + i * depth), load(b + j * depth), sums[i * kColumns + j]);
    });
  };
  int64_t k = 0;
  for (; k + kStep <= depth; k += kStep) add([&](const T* line) CAMSHAFT_INLINED { return hn::LoadU(kTag, line + k); });
  if (k < depth) add([&](const T* line) CAMSHAFT_INLINED { return hn::LoadN(kTag, line + k, depth - k); });
  unrolled<kRows, kColumns>([&](auto i, auto j) CAMSHAFT_INLINED {
    product.out[(row + i) * product.columns + column + j] = hn::ReduceSum(kTag, sums[i * kColumns + j]);
  });
}

template <int kColumns, class T>
void multiply_strip(const WideProduct<T> product, int64_t column) {
  int64_t row = 0;
  for (; row + kTileRows <= product.rows; row += kTileRows) multiply_tile<kTileRows, kColumns>(product, row, column);
  for (; row < product.rows; ++row) multiply_tile<1, kColumns>(product, row, column);
}

template <class T>
void multiply(const WideProduct<T>& product) {
  int64_t column = 0;
  for (; column + kTileColumns <= product.columns; column += kTileColumns)
    multiply_strip<kTileColumns>(product, column);
  for (; column < product.columns; ++column) multiply_strip<1>(product, column);
}

void multiply_doubles(const WideProduct<double>& product) { multiply(product); }
void multiply_integers(const WideProduct<uint64_t>& product) { multiply(product); }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(multiply_doubles);
HWY_EXPORT(multiply_integers);

void multiply_wide(const WideProduct<double>& product) { HWY_DYNAMIC_DISPATCH(multiply_doubles)(product); }
void multiply_wide(const WideProduct<uint64_t>& product) { HWY_DYNAMIC_DISPATCH(multiply_integers)(product); }

}  // namespace camshaft::cpu
#endif
