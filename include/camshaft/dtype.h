#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace camshaft {

/// The type of a tensor's elements, numbered as ONNX numbers them. In memory, types of under eight bits take one
/// byte an element, in its low bits with the rest zero, and a string is a std::string.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
};

/// Bytes that one element takes in memory.
size_t size_of(DType dtype);
/// NumPy's and ml_dtypes' name, such as "float32" or "float8_e4m3fn".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::optional<DType> dtype_numbered(int64_t onnx_number);

}  // namespace camshaft
