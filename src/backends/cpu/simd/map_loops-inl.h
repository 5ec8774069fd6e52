// Makes a tile loop of any function of vectors. Highway includes this file once for each target.
#if defined(CAMSHAFT_SIMD_MAP_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAMSHAFT_SIMD_MAP_LOOPS_INL_H
#undef CAMSHAFT_SIMD_MAP_LOOPS_INL_H
#else
#define CAMSHAFT_SIMD_MAP_LOOPS_INL_H
#endif

#include <utility>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/tiles/maps.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {

using FloatMask = hn::Mask<FloatTag>;
/// As many lanes as a float vector has, of another type.
template <class T>
using Lanes = hn::Vec<hn::Rebind<T, FloatTag>>;
using Bools = Lanes<uint8_t>;
using Integers = Lanes<int32_t>;
inline constexpr hn::Rebind<uint8_t, FloatTag> kBools;
inline constexpr hn::RebindToSigned<FloatTag> kIntegers;
inline constexpr hn::RebindToUnsigned<FloatTag> kBits;

/// One row of an operand whose vectors are of type Vector.
template <class Vector>
class Row {
  using T = hn::TFromV<Vector>;

 public:
  explicit HWY_INLINE Row(const TileView& view)
      : data_(static_cast<const T*>(view.data)), pitch_(view.pitch), repeats_(view.step == 0) {}

  template <class Span>
  HWY_INLINE Vector at(int64_t row, int64_t column, Span lanes) const {
    const hn::DFromV<Vector> tag;
    return repeats_ ? hn::Set(tag, data_[row * pitch_]) : lanes.load(tag, data_ + row * pitch_ + column);
  }

 private:
  const T* data_;
  int64_t pitch_;
  bool repeats_;
};

template <auto kFunction, class Result, class... Rows>
HWY_INLINE void apply_to_rows(const TileTarget target, const Rows... operands) {
  for (int64_t row = 0; row < target.rows; ++row) {
    auto* const out = static_cast<hn::TFromV<Result>*>(target.data) + row * target.pitch;
    fill_row(out, target.columns,
             [&](int64_t column, auto lanes) HWY_ATTR { return kFunction(operands.at(row, column, lanes)...); });
  }
}

template <auto kFunction, class Result, class... Operands, size_t... kPositions>
HWY_INLINE void apply_to_views(const TileTarget& target, const TileView* views, std::index_sequence<kPositions...>) {
  apply_to_rows<kFunction, Result>(target, Row<Operands>(views[kPositions])...);
}

template <auto kFunction, class Result, class... Operands>
void tile_loop(const TileTarget& target, const TileView* views) {
  apply_to_views<kFunction, Result, Operands...>(target, views, std::index_sequence_for<Operands...>());
}

template <auto kFunction, class Result, class... Operands>
TileLoop loop_with_signature(Result (*)(Operands...)) {
  return tile_loop<kFunction, Result, Operands...>;
}

/// The loop that applies a function of vectors to tiles. The function's signature gives the element types.
template <auto kFunction>
TileLoop loop_of() {
  return loop_with_signature<kFunction>(kFunction);
}

HWY_INLINE Bools to_bools(FloatMask mask) {
  return hn::DemoteTo(kBools, hn::IfThenElseZero(hn::RebindMask(kIntegers, mask), hn::Set(kIntegers, 1)));
}
HWY_INLINE FloatMask to_mask(Bools x) {
  return hn::RebindMask(kFloats, hn::PromoteTo(kIntegers, x) != hn::Zero(kIntegers));
}

}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
