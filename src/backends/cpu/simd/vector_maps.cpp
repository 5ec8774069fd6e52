#include "backends/cpu/simd/vector_maps.h"

#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/simd/targets.h"
#include "backends/cpu/simd/trigonometric_maps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/vector_maps.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/map_loops-inl.h"
#include "backends/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

using Fn = ScalarFunction;

HWY_INLINE Floats negate(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats floor(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats ceil(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats round(Floats x) { return hn::Round(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats subtract(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats multiply(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats divide(Floats a, Floats b) { return a / b; }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Floats maximum(Floats a, Floats b) { return larger_or_nan(a, b); }
HWY_INLINE Bools equal(Floats a, Floats b) { return to_bools(a == b); }
HWY_INLINE Bools less(Floats a, Floats b) { return to_bools(a < b); }
HWY_INLINE Bools less_equal(Floats a, Floats b) { return to_bools(a <= b); }
HWY_INLINE Bools is_nan(Floats x) { return to_bools(hn::IsNaN(x)); }
HWY_INLINE Bools is_infinite(Floats x) { return to_bools(hn::IsInf(x)); }
HWY_INLINE Floats sign(Floats x) { return hn::IfThenElse(hn::Abs(x) > splat(0), hn::CopySignToAbs(splat(1), x), x); }
HWY_INLINE Floats select(Bools condition, Floats a, Floats b) { return hn::IfThenElse(to_mask(condition), a, b); }

/// As std::fmod. Below 2^23 a quotient is at most one too large, and a fused multiplication leaves the rest exactly.
HWY_INLINE Floats truncated_remainder(Floats a, Floats b) {
  const Floats divisor = hn::Abs(b);
  const Floats quotient = hn::Floor(hn::Abs(a) / divisor);
  if (HWY_NATIVE_FMA && hn::AllTrue(kFloats, hn::And(quotient < splat(0x1p23F), divisor < splat(kInfinity)))) {
    const Floats rest = hn::NegMulAdd(quotient, divisor, hn::Abs(a));
    return hn::CopySign(hn::IfThenElse(rest < splat(0), rest + divisor, rest), a);
  }
  float numbers[2][kLanes];
  hn::StoreU(a, kFloats, numbers[0]);
  hn::StoreU(b, kFloats, numbers[1]);
  for (int i = 0; i < kLanes; ++i) numbers[0][i] = std::fmod(numbers[0][i], numbers[1][i]);
  return hn::LoadU(kFloats, numbers[0]);
}

/// Highway's logarithms take only positive finite numbers. `argument` is the number whose logarithm `result` is.
HWY_INLINE Floats with_special_logs(Floats argument, Floats result) {
  const Floats special = hn::IfThenElse(argument == splat(0), splat(-kInfinity), hn::Sqrt(argument));
  return hn::IfThenElse(hn::And(argument > splat(0), argument < splat(kInfinity)), result, special);
}
HWY_INLINE Floats log(Floats x) { return with_special_logs(x, hn::Log(kFloats, x)); }
HWY_INLINE Floats log1p(Floats x) { return with_special_logs(x + splat(1), hn::Log1p(kFloats, x)); }

HWY_INLINE Floats from_float16(Lanes<uint16_t> x) {
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>(), x));
}
HWY_INLINE Lanes<uint16_t> to_float16(Floats x) {
  return hn::BitCast(hn::Rebind<uint16_t, FloatTag>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), x));
}
HWY_INLINE Floats from_bfloat16(Lanes<uint16_t> x) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kBits, x)));
}
HWY_INLINE Lanes<uint16_t> to_bfloat16(Floats x) {
  const auto bits = hn::BitCast(kBits, x);
  const auto rounded = bits + hn::Set(kBits, 0x7fff) + hn::And(hn::ShiftRight<16>(bits), hn::Set(kBits, 1));
  const auto quiet = hn::Or(bits, hn::Set(kBits, 0x400000));
  return hn::TruncateTo(hn::Rebind<uint16_t, FloatTag>(),
                        hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(kBits, hn::IsNaN(x)), quiet, rounded)));
}
HWY_INLINE Floats from_int32(Integers x) { return hn::ConvertTo(kFloats, x); }
HWY_INLINE Integers to_int32(Floats x) { return hn::ConvertTo(kIntegers, hn::IfThenZeroElse(hn::IsNaN(x), x)); }
template <class T>
HWY_INLINE Integers widen_byte(Lanes<T> x) {
  return hn::PromoteTo(kIntegers, x);
}
template <class T>
HWY_INLINE Floats from_byte(Lanes<T> x) {
  return from_int32(widen_byte<T>(x));
}
HWY_INLINE Lanes<uint8_t> to_byte(Floats x) { return hn::TruncateTo(kBools, hn::BitCast(kBits, to_int32(x))); }

using Activation = Chain::Activation;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <Activation kActivation>
HWY_INLINE Floats activate(Floats x, Floats low, Floats high) {
  if constexpr (kActivation == Activation::kAtLeast) return hn::IfThenElse(x <= low, low, x);
  if constexpr (kActivation == Activation::kClamp) {
    const Floats raised = hn::IfThenElse(x <= low, low, x);
    return hn::IfThenElse(raised >= high, high, raised);
  }
  if constexpr (kActivation == Activation::kLeaky) return hn::IfThenElse(x < low, x * high, x);
  if constexpr (kActivation == Activation::kSoftsign) return x / (hn::Abs(x) + low);
  if constexpr (kActivation == Activation::kSwish) return x * sigmoid(x);
  if constexpr (kActivation == Activation::kGelu) return gelu(x);
  return x;
}

/// One row of each of some float operands, without a branch for those that repeat a number: they are read from a vector
/// of it, at a column that is masked to zero.
template <int kCount>
class Streams {
 public:
  using Repeated = float[kCount][kLanes];

  HWY_INLINE Streams(const TileView* views, int64_t row, Repeated& repeated) {
    unrolled<kCount>([&](int i) CAMSHAFT_INLINED {
      masks_[i] = -views[i].step;
      lines_[i] = static_cast<const float*>(views[i].data) + row * views[i].pitch;
      if (masks_[i] != 0) return;
      hn::Store(splat(*lines_[i]), kFloats, repeated[i]);
      lines_[i] = repeated[i];
    });
  }

  HWY_INLINE const float* at(int i, int64_t column) const { return lines_[i] + (column & masks_[i]); }

 private:
  const float* lines_[kCount];
  int64_t masks_[kCount];
};

template <bool kScales, int kAdditions, Activation kActivation>
void chain_loop(const TileTarget& tile, const TileView* views) {
  constexpr int kStreams = 1 + (kScales ? 1 : 0) + kAdditions;
  const auto bound = [&](int i) HWY_ATTR { return splat(*static_cast<const float*>(views[kStreams + i].data)); };
  constexpr bool kClamps = kActivation == Activation::kAtLeast || kActivation == Activation::kClamp;
  const Floats low =
      kClamps || kActivation == Activation::kLeaky || kActivation == Activation::kSoftsign ? bound(0) : splat(0);
  const Floats high = kActivation == Activation::kClamp || kActivation == Activation::kLeaky ? bound(1) : splat(0);
  const TileTarget target = tile;
  // This spares each element the test.
  if (kClamps && std::isunordered(hn::GetLane(low), hn::GetLane(high))) return fill_tile(target, &kNan, sizeof(kNan));
  HWY_ALIGN typename Streams<kStreams>::Repeated repeated;
  for (int64_t row = 0; row < target.rows; ++row) {
    const Streams<kStreams> in(views, row, repeated);
    const float* const first = in.at(0, 0);
    float* const out = static_cast<float*>(target.data) + row * target.pitch;
    fill_row(out, target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      Floats x = lanes.load(first + column);
      if constexpr (kScales) x *= lanes.load(in.at(1, column));
      for (int i = kStreams - kAdditions; i < kStreams; ++i) x += lanes.load(in.at(i, column));
      return activate<kActivation>(x, low, high);
    });
  }
}

template <auto kFunction>
void loop_of_four(const TileTarget& tile, const TileView* views) {
  const TileTarget target = tile;
  HWY_ALIGN Streams<4>::Repeated repeated;
  for (int64_t row = 0; row < target.rows; ++row) {
    const Streams<4> in(views, row, repeated);
    float* const out = static_cast<float*>(target.data) + row * target.pitch;
    fill_row(out, target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      const auto at = [&](int i) CAMSHAFT_INLINED { return lanes.load(in.at(i, column)); };
      return kFunction(at(0), at(1), at(2), at(3));
    });
  }
}

HWY_INLINE Floats if_equal(Floats a, Floats b, Floats yes, Floats no) { return hn::IfThenElse(a == b, yes, no); }
HWY_INLINE Floats if_less(Floats a, Floats b, Floats yes, Floats no) { return hn::IfThenElse(a < b, yes, no); }
HWY_INLINE Floats if_at_most(Floats a, Floats b, Floats yes, Floats no) { return hn::IfThenElse(a <= b, yes, no); }
HWY_INLINE Floats add_four(Floats a, Floats b, Floats c, Floats d) { return (a + b) + (c + d); }

TileLoop find_choice(Fn comparison) {
  switch (comparison) {
    case Fn::kEqual: return loop_of_four<if_equal>;
    case Fn::kLess: return loop_of_four<if_less>;
    case Fn::kLessEqual: return loop_of_four<if_at_most>;
    default: return nullptr;
  }
}

TileLoop find_sum_of_four() { return loop_of_four<add_four>; }

template <size_t... kIndices>
constexpr auto chain_table(std::index_sequence<kIndices...>) {
  return std::array{chain_loop<kIndices % 2 == 1, kIndices / 2 % 3, static_cast<Activation>(kIndices / 6)>...};
}

TileLoop find_chain(const Chain& chain) {
  static constexpr auto kLoops =
      chain_table(std::make_index_sequence<6 * (static_cast<size_t>(Activation::kGelu) + 1)>());
  return kLoops[static_cast<int>(chain.activation) * 6 + chain.additions * 2 + (chain.scales ? 1 : 0)];
}

HWY_INLINE float number_in(const TileView& view) { return *static_cast<const float*>(view.data); }

template <class T>
void decoder_loop(const TileTarget& tile, const TileView* views) {
  const TileTarget target = tile;
  const Row<Lanes<T>> levels(views[0]);
  const Floats offset = splat(number_in(views[1]));
  const Row<Floats> scales(views[2]);
  const Row<Floats> biases(views[3]);
  for (int64_t row = 0; row < target.rows; ++row) {
    float* const out = static_cast<float*>(target.data) + row * target.pitch;
    for_each_vector(target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      Floats x;
      if constexpr (sizeof(T) == 1) {
        x = from_byte<T>(levels.at(row, column, lanes));
      } else {
        x = from_int32(levels.at(row, column, lanes));
      }
      lanes.store(hn::MulAdd(x + offset, scales.at(row, column, lanes), biases.at(row, column, lanes)), out + column);
    });
  }
}

TileLoop find_decoder(DType from) {
  return from == DType::kInt32  ? decoder_loop<int32_t>
         : from == DType::kInt8 ? decoder_loop<int8_t>
                                : decoder_loop<uint8_t>;
}

/// The bounds are whole numbers, so clamping may come before rounding, which then converts as well.
class Encoder {
 public:
  /// From the offset and the two bounds.
  explicit HWY_INLINE Encoder(const TileView* views)
      : low_(splat(number_in(views[1]) - number_in(views[0]))),
        high_(splat(number_in(views[2]) - number_in(views[0]))),
        zero_point_(hn::Set(kIntegers, static_cast<int32_t>(number_in(views[0])))) {}

  HWY_INLINE Integers levels(Floats x) const {
    const Floats rounded = hn::Min(hn::Max(x, low_), high_) + splat(kRounder);
    return hn::BitCast(kIntegers, rounded) + zero_point_;
  }
  static HWY_INLINE Bools low_bytes(Integers levels) { return hn::TruncateTo(kBools, hn::BitCast(kBits, levels)); }

 private:
  Floats low_;
  Floats high_;
  Integers zero_point_;
};

template <bool kDivides, bool kFlipsSign>
void encoder_loop(const TileTarget& tile, const TileView* views) {
  const TileTarget target = tile;
  const Row<Floats> numbers(views[0]);
  const Row<Floats> scales(views[1]);
  const Encoder encoder(views + 2);
  for (int64_t row = 0; row < target.rows; ++row) {
    uint8_t* const out = static_cast<uint8_t*>(target.data) + row * target.pitch;
    for_each_vector(target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      Floats x = numbers.at(row, column, lanes);
      if constexpr (kDivides) x /= scales.at(row, column, lanes);
      const Integers defined = hn::IfThenZeroElse(hn::RebindMask(kIntegers, hn::IsNaN(x)), encoder.levels(x));
      lanes.store(Encoder::low_bytes(kFlipsSign ? hn::Xor(defined, hn::Set(kIntegers, 0x80)) : defined), out + column);
    });
  }
}

TileLoop find_encoder(bool divides, bool flips_sign) {
  if (flips_sign) return divides ? encoder_loop<true, true> : encoder_loop<false, true>;
  return divides ? encoder_loop<true, false> : encoder_loop<false, false>;
}

/// Goes down the columns, whose terms then stay in registers.
void requantizer_loop(const TileTarget& tile, const TileView* views) {
  const TileTarget target = tile;
  const TileView sums = views[0];
  const Encoder encoder(views + 4);
  for_each_vector(target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
    const Integers addend = Row<Integers>(views[1]).at(0, column, lanes);
    const Floats scale = Row<Floats>(views[2]).at(0, column, lanes);
    const Floats bias = Row<Floats>(views[3]).at(0, column, lanes);
    const int32_t* in = static_cast<const int32_t*>(sums.data) + column;
    uint8_t* out = static_cast<uint8_t*>(target.data) + column;
    for (int64_t row = 0; row < target.rows; ++row, in += sums.pitch, out += target.pitch) {
      const Floats x = hn::MulAdd(from_int32(lanes.load(kIntegers, in) + addend), scale, bias);
      lanes.store(Encoder::low_bytes(encoder.levels(x)), out);
    }
  });
}

TileLoop find_requantizer() { return requantizer_loop; }

void level_adder_loop(const TileTarget& tile, const TileView* views) {
  const TileTarget target = tile;
  const TileView left = views[0];
  const TileView right = views[3];
  const Floats offsets[] = {splat(number_in(views[1])), splat(number_in(views[4]))};
  const Floats scales[] = {splat(number_in(views[2])), splat(number_in(views[5]))};
  const Encoder encoder(views + 6);
  for (int64_t row = 0; row < target.rows; ++row) {
    const uint8_t* const a = static_cast<const uint8_t*>(left.data) + row * left.pitch;
    const uint8_t* const b = static_cast<const uint8_t*>(right.data) + row * right.pitch;
    uint8_t* const out = static_cast<uint8_t*>(target.data) + row * target.pitch;
    for_each_vector(target.columns, [&](int64_t column, auto lanes) HWY_ATTR {
      const Floats second = (from_byte<uint8_t>(lanes.load(kBools, b + column)) + offsets[1]) * scales[1];
      const Floats x = hn::MulAdd(from_byte<uint8_t>(lanes.load(kBools, a + column)) + offsets[0], scales[0], second);
      lanes.store(Encoder::low_bytes(encoder.levels(x)), out + column);
    });
  }
}

TileLoop find_level_adder() { return level_adder_loop; }

TileLoop float_loop(Fn function) {
  switch (function) {
    case Fn::kNeg: return loop_of<negate>();
    case Fn::kAbs: return loop_of<absolute>();
    case Fn::kFloor: return loop_of<floor>();
    case Fn::kCeil: return loop_of<ceil>();
    case Fn::kRound: return loop_of<round>();
    case Fn::kSqrt: return loop_of<sqrt>();
    case Fn::kRsqrt: return loop_of<rsqrt>();
    case Fn::kExp: return loop_of<exp>();
    case Fn::kLog: return loop_of<log>();
    case Fn::kLog1p: return loop_of<log1p>();
    case Fn::kTanh: return loop_of<tanh>();
    case Fn::kErf: return loop_of<erf>();
    case Fn::kSigmoid: return loop_of<sigmoid>();
    case Fn::kGelu: return loop_of<gelu>();
    case Fn::kGeluTanh: return loop_of<gelu_tanh>();
    case Fn::kIsNan: return loop_of<is_nan>();
    case Fn::kIsInf: return loop_of<is_infinite>();
    case Fn::kSign: return loop_of<sign>();
    case Fn::kAdd: return loop_of<add>();
    case Fn::kSub: return loop_of<subtract>();
    case Fn::kMul: return loop_of<multiply>();
    case Fn::kDiv: return loop_of<divide>();
    case Fn::kRem: return loop_of<truncated_remainder>();
    case Fn::kMin: return loop_of<minimum>();
    case Fn::kMax: return loop_of<maximum>();
    case Fn::kEqual: return loop_of<equal>();
    case Fn::kLess: return loop_of<less>();
    case Fn::kLessEqual: return loop_of<less_equal>();
    case Fn::kSelect: return loop_of<select>();
    default: return trigonometric_map(function);
  }
}

/// Without F16C, Highway's emulation handles neither infinities nor NaN.
constexpr bool kConvertsFloat16 = HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;

TileLoop loop_to_float(DType from) {
  switch (from) {
    case DType::kFloat16: return kConvertsFloat16 ? loop_of<from_float16>() : nullptr;
    case DType::kBFloat16: return loop_of<from_bfloat16>();
    case DType::kInt32: return loop_of<from_int32>();
    case DType::kInt8: return loop_of<from_byte<int8_t>>();
    case DType::kBool:
    case DType::kUInt8: return loop_of<from_byte<uint8_t>>();
    default: return nullptr;
  }
}

TileLoop loop_from_float(DType to) {
  switch (to) {
    case DType::kFloat16: return kConvertsFloat16 ? loop_of<to_float16>() : nullptr;
    case DType::kBFloat16: return loop_of<to_bfloat16>();
    case DType::kInt32: return loop_of<to_int32>();
    case DType::kInt8:
    case DType::kUInt8: return loop_of<to_byte>();
    default: return nullptr;
  }
}

TileLoop find_map(Fn function, DType dtype) { return dtype == DType::kFloat32 ? float_loop(function) : nullptr; }

TileLoop find_conversion(DType from, DType to) {
  if (to == DType::kInt32 && from == DType::kInt8) return loop_of<widen_byte<int8_t>>();
  if (to == DType::kInt32 && (from == DType::kUInt8 || from == DType::kBool)) return loop_of<widen_byte<uint8_t>>();
  return to == DType::kFloat32 ? loop_to_float(from) : from == DType::kFloat32 ? loop_from_float(to) : nullptr;
}

RowKernels find_row_kernels() {
  return {softmax_rows,  normalize_rows, column_moments,   standardize_columns,
          first_extreme, first_beyond,   track_extremes,   add_weighted,
          row_extremes,  row_sums,       integer_row_sums, running_sums,
          both_extremes, column_softmax, transform_rows,   blend_fours};
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_map);
HWY_EXPORT(find_conversion);
HWY_EXPORT(find_chain);
HWY_EXPORT(find_choice);
HWY_EXPORT(find_sum_of_four);
HWY_EXPORT(find_decoder);
HWY_EXPORT(find_encoder);
HWY_EXPORT(find_requantizer);
HWY_EXPORT(find_level_adder);
HWY_EXPORT(find_row_kernels);

TileLoop vector_map(ScalarFunction function, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_map)(function, dtype); }

TileLoop vector_conversion(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_conversion)(from, to); }

TileLoop vector_chain(const Chain& chain) { return HWY_DYNAMIC_DISPATCH(find_chain)(chain); }

TileLoop vector_choice(ScalarFunction comparison) { return HWY_DYNAMIC_DISPATCH(find_choice)(comparison); }

TileLoop vector_sum_of_four() { return HWY_DYNAMIC_DISPATCH(find_sum_of_four)(); }

TileLoop vector_decoder(DType from) { return HWY_DYNAMIC_DISPATCH(find_decoder)(from); }

TileLoop vector_encoder(bool divides, bool flips_sign) {
  return HWY_DYNAMIC_DISPATCH(find_encoder)(divides, flips_sign);
}

TileLoop vector_requantizer() { return HWY_DYNAMIC_DISPATCH(find_requantizer)(); }

TileLoop vector_level_adder() { return HWY_DYNAMIC_DISPATCH(find_level_adder)(); }

const RowKernels& row_kernels() {
  static const RowKernels kernels = HWY_DYNAMIC_DISPATCH(find_row_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
