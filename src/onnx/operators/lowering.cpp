#include "onnx/operators/lowering.h"

namespace camshaft {

Value input_with_dims(const OnnxNode& node, int position, const Dims& dims) {
  return with_dims(node.input_of_rank(position, static_cast<int>(dims.size())), dims,
                   {.cause = fmt::format("input {} should have shape {}", position, to_string(dims)),
                    .remedy = "make its shape agree with the node's other inputs and attributes"});
}

Value float_input(const OnnxNode& node, int position) {
  const Value x = node.input(position);
  if (!is_float(x.dtype())) {
    node.fail({.cause = fmt::format("input {} is {}, not a float type", position, name_of(x.dtype()))});
  }
  return x;
}

Value int_vector(Graph& graph, const Ints& values) {
  return constant(graph, tensor_of_ints(DType::kInt64, {std::ssize(values)}, values));
}

Value real_vector(Graph& graph, DType dtype, const std::vector<double>& values) {
  return constant(graph, tensor_of_doubles(dtype, {std::ssize(values)}, values));
}

Tensor string_vector(const std::vector<std::string>& strings) {
  Tensor tensor(DType::kString, {std::ssize(strings)});
  std::ranges::copy(strings, tensor.elements<std::string>().begin());
  return tensor;
}

Values call_host(std::string_view callee, const Values& operands, Attributes attributes, Types types, Dims defines) {
  attributes.set("callee", std::string(callee));
  attributes.set("defines", std::move(defines));
  return operands.front().graph().add(Op::kCall, operands, std::move(attributes), std::move(types)).results();
}

}  // namespace camshaft
