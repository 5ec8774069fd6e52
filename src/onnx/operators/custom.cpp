#include "onnx/operators/custom.h"

#include "calls/custom_operators.h"
#include "onnx/operators/lowering.h"
#include "onnx/syntax.h"

namespace camshaft {
namespace {

Tensor attribute_as_tensor(const OnnxNode& node, const AttributeSyntax& attribute) {
  const auto& value = attribute.value;
  if (const auto* integer = std::get_if<int64_t>(&value)) return tensor_of_ints(DType::kInt64, {}, {integer, 1});
  if (const auto* real = std::get_if<double>(&value)) return tensor_of_doubles(DType::kFloat32, {}, {real, 1});
  if (const auto* text = std::get_if<std::string>(&value)) return string_vector({*text}).reshaped({});
  if (const auto* ints = std::get_if<Ints>(&value)) return tensor_of_ints(DType::kInt64, {std::ssize(*ints)}, *ints);
  if (const auto* reals = std::get_if<std::vector<double>>(&value)) {
    return tensor_of_doubles(DType::kFloat32, {std::ssize(*reals)}, *reals);
  }
  if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) return string_vector(*texts);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  node.fail(
      {.cause = fmt::format("the attribute \"{}\" is of a kind that custom operators cannot take", attribute.name),
       .remedy = "use numbers, strings, lists of those, or tensors"});
}

Values import_custom(const OnnxNode& node) {
  CustomAttributes attributes;
  for (const AttributeSyntax& attribute : node.syntax().attributes) {
    attributes[attribute.name] = attribute_as_tensor(node, attribute);
  }
  Values inputs;
  for (int position = 0; position < node.input_count(); ++position) inputs.push_back(node.optional_input(position));
  const auto custom = find_custom_operator(node.syntax().domain, node.syntax().op_type);
  return add_custom_call(node.graph(), *custom, inputs, std::move(attributes), node.output_count());
}

constexpr OnnxOperator kRow{.lower = import_custom};

}  // namespace

const OnnxOperator* custom_operator_row(std::string_view domain, std::string_view name) {
  return find_custom_operator(domain, name) ? &kRow : nullptr;
}

}  // namespace camshaft
