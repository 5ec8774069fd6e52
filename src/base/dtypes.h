#pragma once

#include <camshaft/dtype.h>
#include <camshaft/error.h>

#include <bit>
#include <cstdint>
#include <type_traits>

namespace camshaft {

/// float16, bfloat16, float32 or float64.
bool is_float(DType dtype);
/// float16 or bfloat16.
bool is_half(DType dtype);
/// Integers of 8 to 64 bits.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);
/// The float8, float4, int4 and int2 families. Primitives only move and bitcast their bytes, but see Float8.
bool is_opaque(DType dtype);
/// Bits that carry the value: 4 for int4.
int bit_width(DType dtype);
/// The type that arithmetic on stored values uses: float32 for the half types.
inline DType compute_type(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }
/// The short name used in messages, such as "f32".
std::string_view short_name_of(DType dtype);

/// IEEE half precision, as a storage type. Conversions round to nearest, ties to even.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    // Adding 0.5 leaves a subnormal's rounded fraction in the low bits.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    const uint32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    bits = static_cast<uint16_t>(sign | (magnitude >= 0x47800000  ? beyond
                                         : magnitude < 0x38800000 ? subnormal
                                                                  : normal));
  }
  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    return std::bit_cast<float>((bits & 0x8000U) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }
};

/// The upper half of a float, as a storage type.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>(is_nan ? wide >> 16 | 0x40 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// float8_e4m3fn, the one opaque float that quantized layers compute with. Conversions round to nearest, ties to even,
/// and saturate.
struct Float8 {
  static constexpr float kLargest = 448;
  uint8_t bits = 0;

  Float8() = default;
  explicit Float8(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 24 & 0x80;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0x1p14F) - 0x46800000;
    const uint32_t normal = (magnitude - 0x3c000000 + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7f : 0x7e;
    bits = static_cast<uint8_t>(sign | (magnitude >= 0x43e00000  ? beyond
                                        : magnitude < 0x3c800000 ? subnormal
                                                                 : normal));
  }
  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fU;
    const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-9F);
    const uint32_t normal = magnitude == 0x7f ? 0x7fc00000 : (magnitude << 20) + 0x3c000000;
    return std::bit_cast<float>((bits & 0x80U) << 24 | (magnitude < 8 ? subnormal : normal));
  }
};
inline constexpr DType kFloat8 = DType::kFloat8E4M3FN;

/// The C++ counterpart of compute_type().
template <class T>
using ComputeType = std::conditional_t<std::is_class_v<T>, float, T>;

[[noreturn]] void fail_not_arithmetic(DType dtype);

/// Calls `body(T{})` with the C++ type of a bool, integer or float dtype.
template <class Body>
decltype(auto) visit_arithmetic(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::kBool: return body(bool{});
    case DType::kInt8: return body(int8_t{});
    case DType::kInt16: return body(int16_t{});
    case DType::kInt32: return body(int32_t{});
    case DType::kInt64: return body(int64_t{});
    case DType::kUInt8: return body(uint8_t{});
    case DType::kUInt16: return body(uint16_t{});
    case DType::kUInt32: return body(uint32_t{});
    case DType::kUInt64: return body(uint64_t{});
    case DType::kFloat16: return body(Float16{});
    case DType::kBFloat16: return body(BFloat16{});
    case DType::kFloat32: return body(float{});
    case DType::kFloat64: return body(double{});
    default: fail_not_arithmetic(dtype);
  }
}

}  // namespace camshaft
