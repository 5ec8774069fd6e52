// The builder's sources and maps.
#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/text.h"
#include "ir/builder.h"
#include "ir/known_contents.h"

namespace camshaft {
namespace {

Value add_map(ScalarFunction function, Values operands, DType dtype) {
  Dims dims = operands.front().dims();
  return add_value(Op::kMap, std::move(operands), {{"function", static_cast<int64_t>(function)}},
                   {dtype, std::move(dims)});
}

/// The type that the Values among `operands` share, or float32 if they are floats stored in different ways.
DType common_type(Graph& graph, std::span<const Operand> operands) {
  std::optional<DType> common;
  bool has_fraction = false;
  for (const Operand& operand : operands) {
    has_fraction |= std::holds_alternative<double>(operand.held);
    const Value* value = std::get_if<Value>(&operand.held);
    if (value == nullptr || common == value->dtype()) continue;
    if (common && compute_type(*common) != compute_type(value->dtype())) {
      graph.fail(
          {fmt::format("the operands have different types, {} and {}", name_of(*common), name_of(value->dtype())),
           "cast one of them to the other's type"});
    }
    common = common ? DType::kFloat32 : value->dtype();
  }
  return common.value_or(has_fraction ? DType::kFloat32 : DType::kInt64);
}

Value to_value(Graph& graph, const Operand& operand, DType dtype) {
  if (const auto* number = std::get_if<double>(&operand.held)) return scalar(graph, dtype, *number);
  if (const auto* number = std::get_if<int64_t>(&operand.held)) return integer_scalar(graph, dtype, *number);
  return std::get<Value>(operand.held);
}

}  // namespace

Value constant(Graph& graph, Tensor value) {
  Type type{value.dtype(), to_dims(value.shape())};
  return graph.add(Op::kConstant, {}, {{"value", std::move(value)}}, {std::move(type)}).result();
}

Value scalar(Graph& graph, DType dtype, double value) {
  if (value == 0 && (is_opaque(dtype) || dtype == DType::kString)) return constant(graph, zero_tensor(dtype, {}));
  return constant(graph, tensor_of_doubles(dtype, {}, {&value, 1}));
}

Value integer_scalar(Graph& graph, DType dtype, int64_t value) {
  return constant(graph, value == 0 ? zero_tensor(dtype, {}) : tensor_of_ints(dtype, {}, {&value, 1}));
}

Value full(Graph& graph, const Type& type, double value) {
  return broadcast(scalar(graph, type.dtype, value), type.dims);
}

Value iota(Graph& graph, const Dim& count) { return graph.add(Op::kIota, {}, {}, {{DType::kInt64, {count}}}).result(); }

Value iota(Graph& graph, const Dims& dims, int axis) {
  axis = resolve_axis(graph, axis, static_cast<int>(dims.size()));
  Dims line(dims.size(), 1);
  line[axis] = dims[axis];
  return broadcast(reshape(iota(graph, dims[axis]), line), dims);
}

Value dim_value(Graph& graph, const Dims& values, const Shape& shape, DType dtype) {
  check(std::ssize(values) == element_count(shape), "there is a Dim for each element");
  if (const auto numbers = to_constants(values)) return constant(graph, tensor_of_ints(dtype, shape, *numbers));
  return graph.add(Op::kDimValue, {}, {{"values", values}}, {{dtype, to_dims(shape)}}).result();
}

Value dim_value(Graph& graph, const Dim& value) { return dim_value(graph, {value}, {}); }

Value random_key(Graph& graph) { return graph.add(Op::kRandomKey, {}, {}, {{DType::kInt64, {}}}).result(); }

const Tensor* constant_of(Value value) {
  return value.op() == Op::kConstant ? &value.node().attributes().tensor("value") : nullptr;
}

std::optional<double> uniform_value(Value value) {
  while (value.op() == Op::kBroadcast || value.op() == Op::kReshape || value.op() == Op::kTranspose ||
         value.op() == Op::kSlice) {
    value = value.operand(0);
  }
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->element_count() == 0 || is_opaque(tensor->dtype()) ||
      tensor->dtype() == DType::kString) {
    return std::nullopt;
  }
  const size_t step = size_of(tensor->dtype());
  const auto* bytes = static_cast<const char*>(tensor->data());
  if (std::memcmp(bytes, bytes + step, tensor->size_bytes() - step) != 0) return std::nullopt;
  return to_doubles(Tensor(tensor->dtype(), {}, tensor->data())).front();
}

Value map(ScalarFunction function, const std::vector<Operand>& operands) {
  const ScalarFunctionInfo& info = info_of(function);
  const auto first_value =
      std::find_if(operands.begin(), operands.end(), [](const Operand& operand) { return operand.held.index() == 0; });
  check(std::ssize(operands) == info.arity && first_value != operands.end(),
        "a map has its operands, one of them a Value");
  Graph& graph = std::get<Value>(first_value->held).graph();

  const bool is_select = function == ScalarFunction::kSelect;
  const DType dtype = common_type(graph, std::span(operands).subspan(is_select ? 1 : 0));
  if (!info.accepts(dtype)) {
    graph.fail({fmt::format("\"{}\" is not defined on {} values", info.name, name_of(dtype)),
                "cast the input to a type that the operator allows"});
  }
  Values values;
  Dims dims;
  for (const Operand& operand : operands) {
    values.push_back(to_value(graph, operand, compute_type(dtype)));
    dims = broadcast_dims(graph, dims, values.back().dims());
  }
  if (is_select && values.front().dtype() != DType::kBool) {
    graph.fail({fmt::format("the condition is {}, not bool", name_of(values.front().dtype())), "cast it to bool"});
  }
  for (Value& value : values) value = broadcast(value, dims);
  return add_map(function, std::move(values), info.gives_bool ? DType::kBool : dtype);
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const ScalarFunctionInfo& info = info_of(ScalarFunction::kCast);
  if (!info.accepts(x.dtype()) || !info.accepts(dtype)) {
    x.graph().fail({fmt::format("{} values cannot be used as {} here", name_of(x.dtype()), name_of(dtype)),
                    "convert them with a Cast node first"});
  }
  return add_map(ScalarFunction::kCast, {x}, dtype);
}

Value bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (size_of(x.dtype()) != size_of(dtype)) {
    x.graph().fail({fmt::format("{} and {} differ in size", name_of(x.dtype()), name_of(dtype)),
                    "reinterpret bits only between types of one size"});
  }
  return add_map(ScalarFunction::kBitcast, {x}, dtype);
}

Value saturate(Value x, DType dtype) { return add_map(ScalarFunction::kSaturate, {x}, dtype); }
Value decode_float8(Value x) { return add_map(ScalarFunction::kDecode, {x}, DType::kFloat32); }

Value widened(Value x) { return stored_as(x, compute_type(x.dtype())); }

Value stored_as(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  check(compute_type(x.dtype()) == compute_type(dtype), "only float16, bfloat16 and float32 stand for each other");
  return add_map(ScalarFunction::kIdentity, {x}, dtype);
}

}  // namespace camshaft
