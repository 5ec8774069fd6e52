#include "base/dtypes.h"

#include <string>

#include "base/text.h"

namespace camshaft {
namespace {

enum class Family : uint8_t { kBool, kSigned, kUnsigned, kFloat, kOpaque, kString };

struct Row {
  DType dtype;
  std::string_view name;
  std::string_view short_name;
  Family family;
  int bits;
};

constexpr Row kRows[] = {
    {DType::kFloat32, "float32", "f32", Family::kFloat, 32},
    {DType::kInt64, "int64", "i64", Family::kSigned, 64},
    {DType::kFloat16, "float16", "f16", Family::kFloat, 16},
    {DType::kBool, "bool", "bool", Family::kBool, 8},
    {DType::kInt32, "int32", "i32", Family::kSigned, 32},
    {DType::kBFloat16, "bfloat16", "bf16", Family::kFloat, 16},
    {DType::kFloat64, "float64", "f64", Family::kFloat, 64},
    {DType::kUInt8, "uint8", "u8", Family::kUnsigned, 8},
    {DType::kInt8, "int8", "i8", Family::kSigned, 8},
    {DType::kUInt16, "uint16", "u16", Family::kUnsigned, 16},
    {DType::kInt16, "int16", "i16", Family::kSigned, 16},
    {DType::kUInt32, "uint32", "u32", Family::kUnsigned, 32},
    {DType::kUInt64, "uint64", "u64", Family::kUnsigned, 64},
    {DType::kString, "string", "string", Family::kString, sizeof(std::string) * 8},
    {DType::kFloat8E4M3FN, "float8_e4m3fn", "f8e4m3fn", Family::kOpaque, 8},
    {DType::kFloat8E4M3FNUZ, "float8_e4m3fnuz", "f8e4m3fnuz", Family::kOpaque, 8},
    {DType::kFloat8E5M2, "float8_e5m2", "f8e5m2", Family::kOpaque, 8},
    {DType::kFloat8E5M2FNUZ, "float8_e5m2fnuz", "f8e5m2fnuz", Family::kOpaque, 8},
    {DType::kFloat8E8M0, "float8_e8m0fnu", "f8e8m0", Family::kOpaque, 8},
    {DType::kFloat4E2M1, "float4_e2m1fn", "f4e2m1", Family::kOpaque, 4},
    {DType::kUInt4, "uint4", "u4", Family::kOpaque, 4},
    {DType::kInt4, "int4", "i4", Family::kOpaque, 4},
    {DType::kUInt2, "uint2", "u2", Family::kOpaque, 2},
    {DType::kInt2, "int2", "i2", Family::kOpaque, 2},
};

const Row& row_of(DType dtype) {
  for (const Row& row : kRows) {
    if (row.dtype == dtype) return row;
  }
  throw Error(fmt::format("{} is not the number of an element type", static_cast<int>(dtype)));
}

}  // namespace

size_t size_of(DType dtype) { return (row_of(dtype).bits + 7) / 8; }
std::string_view name_of(DType dtype) { return row_of(dtype).name; }
std::string_view short_name_of(DType dtype) { return row_of(dtype).short_name; }
int bit_width(DType dtype) { return row_of(dtype).bits; }
bool is_float(DType dtype) { return row_of(dtype).family == Family::kFloat; }
bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
bool is_signed_integer(DType dtype) { return row_of(dtype).family == Family::kSigned; }
bool is_integer(DType dtype) { return is_signed_integer(dtype) || row_of(dtype).family == Family::kUnsigned; }
bool is_opaque(DType dtype) { return row_of(dtype).family == Family::kOpaque; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name == name) return row.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_numbered(int64_t onnx_number) {
  for (const Row& row : kRows) {
    if (static_cast<int64_t>(row.dtype) == onnx_number) return row.dtype;
  }
  return std::nullopt;
}

void fail_not_arithmetic(DType dtype) {
  throw Error(fmt::format("there is no arithmetic on {} values", name_of(dtype)), "cast them to another type first");
}

}  // namespace camshaft
