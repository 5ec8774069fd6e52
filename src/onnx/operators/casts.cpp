#include "onnx/operators/lowering.h"
#include "onnx/operators/narrow_types.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Value parse_numbers(Value text, DType wanted) {
  const DType dtype = is_opaque(wanted) ? DType::kFloat64 : wanted;
  return call_host("parse_numbers", {text}, {{"dtype", static_cast<int64_t>(dtype)}}, {{dtype, text.dims()}})[0];
}

Value convert(const OnnxNode& node, Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Value number = x.dtype() == DType::kString ? parse_numbers(x, dtype) : decode(x);
  if (dtype == DType::kString) return call_host("format_numbers", {number}, {}, {{dtype, x.dims()}})[0];
  using enum Rounding::Direction;
  return encode(number, dtype,
                {.saturate = node.flag("saturate", true),
                 .direction = node.choice<Rounding::Direction>("round_mode",
                                                               {{"up", kUp}, {"down", kDown}, {"nearest", kNearest}})});
}

Values import_cast(const OnnxNode& node) { return {convert(node, node.input(0), node.dtype("to"))}; }

Values import_cast_like(const OnnxNode& node) { return {convert(node, node.input(0), node.input(1).dtype())}; }

Values import_bit_cast(const OnnxNode& node) {
  const Value x = node.input(0);
  const DType dtype = node.dtype("to");
  const auto width = [](DType type) { return type == DType::kBool ? 8 : bit_width(type); };
  if (x.dtype() == DType::kString || dtype == DType::kString || width(x.dtype()) != width(dtype)) {
    node.fail(
        {.cause = fmt::format("{} and {} do not have the same number of bits", name_of(x.dtype()), name_of(dtype)),
         .remedy = "use Cast to convert the values"});
  }
  // Kernels rely on a bool being 0 or 1.
  return {dtype == DType::kBool ? cast(bitcast(x, DType::kUInt8), dtype) : bitcast(x, dtype)};
}

constexpr std::string_view kStringNote = "strings are converted on the host";

constexpr OnnxOperator kOperators[] = {
    {.name = "BitCast", .since = 26, .lower = import_bit_cast},
    {.name = "Cast", .since = 6, .lower = import_cast, .note = kStringNote},
    {.name = "CastLike", .since = 15, .lower = import_cast_like, .note = kStringNote},
};

}  // namespace

OperatorTable cast_operators() { return kOperators; }

}  // namespace camshaft
