#include "tensorrt/basics.h"

#include <fmt/format.h>

namespace camshaft::tensorrt {
namespace {

constexpr std::pair<DataType, DType> kTypes[] = {
    {DataType::kFLOAT, DType::kFloat32},
    {DataType::kHALF, DType::kFloat16},
    {DataType::kINT8, DType::kInt8},
    {DataType::kINT32, DType::kInt32},
    {DataType::kBOOL, DType::kBool},
    {DataType::kUINT8, DType::kUInt8},
    {DataType::kFP8, DType::kFloat8E4M3FN},
    {DataType::kBF16, DType::kBFloat16},
    {DataType::kINT64, DType::kInt64},
    {DataType::kINT4, DType::kInt4},
    {DataType::kFP4, DType::kFloat4E2M1},
    {DataType::kE8M0, DType::kFloat8E8M0},
    // TensorRT lacks these, but a model may have them.
    {static_cast<DataType>(100), DType::kFloat64},
    {static_cast<DataType>(101), DType::kInt16},
};

}  // namespace

DType dtype_of(DataType type) {
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  throw Error(fmt::format("{} is not a DataType", static_cast<int>(type)));
}

DataType data_type_of(DType dtype) {
  for (const auto& [theirs, ours] : kTypes) {
    if (ours == dtype) return theirs;
  }
  throw Error(fmt::format("TensorRT's interface has no type for {}", name_of(dtype)),
              "run this model through Camshaft's own interface");
}

Tensor weights_at(const void* values, DataType type, int64_t count) {
  if (count < 0 || (count > 0 && values == nullptr))
    throw Error(fmt::format("the weights have a count of {} and no values", count));
  if (type == DataType::kINT4 || type == DataType::kFP4)
    throw Error("packed four-bit weights cannot be given", "parse them from an ONNX model");
  return {dtype_of(type), {count}, const_cast<void*>(values)};
}

bool is_ordered(const Bounds& bounds) {
  const auto& [least, usual, greatest] = bounds;
  if (least.size() != usual.size() || usual.size() != greatest.size()) return false;
  for (size_t i = 0; i < usual.size(); ++i) {
    if (least[i] > usual[i] || usual[i] > greatest[i]) return false;
  }
  return true;
}

}  // namespace camshaft::tensorrt
