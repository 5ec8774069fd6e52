#include "backends/cpu/simd/byte_lookups.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_lookups.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<int8_t, FloatTag> kBytes;
using Bytes = hn::Vec<decltype(kBytes)>;

/// In a table of 2^kBits entries. A shuffle reaches 16, and each higher bit of the index chooses between two halves.
template <int kBits>
HWY_INLINE Bytes entries_at(const int8_t* table, Bytes indices) {
  if constexpr (kBits == 4) {
    return hn::TableLookupBytes(hn::LoadDup128(kBytes, table), hn::And(indices, hn::Set(kBytes, 15)));
  } else {
    const hn::Repartition<uint16_t, FloatTag> pairs;
    const Bytes bit_on_top = hn::BitCast(kBytes, hn::ShiftLeft<8 - kBits>(hn::BitCast(pairs, indices)));
    return hn::IfNegativeThenElse(bit_on_top, entries_at<kBits - 1>(table + (1 << (kBits - 1)), indices),
                                  entries_at<kBits - 1>(table, indices));
  }
}

void look_up(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count) {
  constexpr int64_t kWidth = kLanes * sizeof(float);
  constexpr bool kHasShuffle = HWY_TARGET != HWY_SSE2;
  int64_t i = 0;
  for (; kHasShuffle && i + kWidth <= count; i += kWidth) {
    const Bytes indices = hn::LoadU(kBytes, reinterpret_cast<const int8_t*>(in + i));
    hn::StoreU(entries_at<8>(reinterpret_cast<const int8_t*>(table), indices), kBytes,
               reinterpret_cast<int8_t*>(out + i));
  }
  for (; i < count; ++i) out[i] = table[in[i]];
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(look_up);

void look_up_bytes(const ByteTable& table, const uint8_t* in, uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(look_up)(table.data(), in, out, count);
}

}  // namespace camshaft::cpu
#endif
