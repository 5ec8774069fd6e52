#include "tensorrt/layers/writer.h"

#include <algorithm>
#include <numeric>

#include "ir/builder.h"

namespace camshaft::tensorrt {
namespace {

const Opsets kOpsets = {{"", kLayerOpset}};
const Functions kNoFunctions;

DType wider(DType a, DType b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (a != b && is_half(a) && is_half(b)) return DType::kFloat32;
  return size_of(a) >= size_of(b) ? a : b;
}

/// Among floats it only pins the precision, except on an identity layer.
bool converts(const Layer& layer, DType from, DType to) {
  if (layer.type == LayerType::kIDENTITY) return to != DType::kInt8 || !is_float(from);
  return is_integer(from) && (to == DType::kInt32 || to == DType::kInt64) && size_of(from) > 1;
}

}  // namespace

std::optional<Ints> known_ints(const Operand& x) {
  const std::optional<Dims> contents = known_contents(x.value);
  return contents ? to_constants(*contents) : std::nullopt;
}

Ints count_from(int64_t first, int64_t end) {
  Ints numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

LayerWriter::LayerWriter(Lowering& lowering, const Layer& layer, Lowering::Fragment& fragment)
    : lowering_(lowering),
      layer_(layer),
      fragment_(fragment),
      scope_(lowering.region(), kOpsets, kNoFunctions),
      prefix_(layer.outputs.empty() || layer.outputs[0] == nullptr ? layer.name : lowering.name_of(*layer.outputs[0])) {
}

Values LayerWriter::write() {
  Operands results = kind_of(layer_.type).write(*this);
  for (const auto& [position, dtype] : layer_.output_types) {
    if (converts(layer_, results[position].dtype(), dtype)) results[position] = cast(results[position], dtype);
  }
  Values outputs;
  for (size_t i = 0; i < layer_.outputs.size(); ++i) {
    if (layer_.outputs[i] != nullptr) name_output(results.at(i), lowering_.name_of(*layer_.outputs[i]));
    outputs.push_back(results.at(i).value);
  }
  return outputs;
}

void LayerWriter::name_output(const Operand& result, const std::string& name) {
  if (result.name == name) return;
  const auto defines = [&](const NodeSyntax& node) { return std::ranges::count(node.outputs, result.name) > 0; };
  if (std::ranges::none_of(fragment_.nodes, defines))
    return fragment_.nodes.push_back(
        {.name = layer_.name, .op_type = "Identity", .inputs = {result.name}, .outputs = {name}});
  for (NodeSyntax& node : fragment_.nodes) {
    std::ranges::replace(node.inputs, result.name, name);
    std::ranges::replace(node.outputs, result.name, name);
  }
}

void LayerWriter::fail(std::string cause, std::string remedy) const {
  Diagnostic diagnostic{.node = layer_.name,
                        .op_type = std::string(kind_of(layer_.type).name),
                        .cause = std::move(cause),
                        .remedy = std::move(remedy)};
  for (const NetworkTensor* tensor : tensors_read_by(lowering_.network(), layer_)) {
    if (const Value value = lowering_.value_of(*tensor))
      diagnostic.details.push_back(fmt::format("input \"{}\": {}", tensor->name, to_string(value.type())));
  }
  throw Error(std::move(diagnostic));
}

bool LayerWriter::has_input(int position) const {
  return position < std::ssize(layer_.inputs) && layer_.inputs[position] != nullptr;
}

Operand LayerWriter::operand_of(const NetworkTensor& tensor) {
  const Value value = lowering_.value_of(tensor);
  if (!value)
    fail(fmt::format("the rank of \"{}\" shows only in a run", tensor.name), "give the model's inputs shapes");
  return {lowering_.name_of(tensor), value};
}

Operand LayerWriter::input(int position) {
  if (!has_input(position)) fail(fmt::format("it has no input {}", position));
  return operand_of(*layer_.inputs[position]);
}

Operands LayerWriter::inputs() {
  Operands all = {input(0)};
  for (int i = 1; i < std::ssize(layer_.inputs); ++i) all.push_back(input(i));
  return all;
}

Operand LayerWriter::shape_input(int position) {
  const Operand x = input(position);
  if (!is_integer(x.dtype())) fail(fmt::format("input {} must hold integers", position));
  return cast(hidden_axes() == 0 ? x : op("Gather", {x, scalar(0, DType::kInt64)}), DType::kInt64);
}

Operand LayerWriter::shape_from(int position, std::string_view setting) {
  return has_input(position) ? shape_input(position) : ints(get<Ints>(setting));
}

std::string LayerWriter::choice(std::string_view name, std::initializer_list<std::string_view> words) const {
  const int64_t number = integer(name);
  if (number < 0 || number >= std::ssize(words) || words.begin()[number].empty())
    fail(fmt::format("its {} cannot be {}", name, number));
  return std::string(words.begin()[number]);
}

int64_t LayerWriter::axis(std::string_view name, const Operand& x) const {
  const int rank = x.rank() - hidden_axes();
  const int64_t chosen = integer(name) < 0 ? std::max(rank - 3, 0) : integer(name);
  if (chosen >= rank) fail(fmt::format("its {} is {}, and the input has {} axes", name, chosen, rank));
  return chosen + hidden_axes();
}

Ints LayerWriter::axes(std::string_view name, const Operand& x) const {
  Ints chosen;
  for (int64_t mask = integer(name), axis = hidden_axes(); mask > 0; mask /= 2, ++axis) {
    if (mask % 2 != 0) chosen.push_back(axis);
  }
  if (chosen.empty() || chosen.back() >= x.rank())
    fail(fmt::format("its {} are {:#b}, and the input has {}", name, integer(name), x.rank() - hidden_axes()));
  return chosen;
}

Operand LayerWriter::weights(std::string_view name, const Shape& shape, DType dtype) {
  if (!has(name) || get<Tensor>(name).element_count() == 0) return {};
  const Tensor& given = get<Tensor>(name);
  if (given.element_count() != element_count(shape)) {
    fail(fmt::format("its {} has {} values, where {} needs {}", name, given.element_count(),
                     describe(given.dtype(), shape), element_count(shape)));
  }
  const auto& names = lowering_.network().weight_names();
  const auto named = names.find(given.data());
  std::string role(name == "weights" ? "constant" : name);
  std::ranges::transform(role, role.begin(), [](char c) { return static_cast<char>(std::toupper(c)); });
  return cast(constant(copy_of(given).reshaped(shape), named != names.end() ? named->second : layer_.name + " " + role),
              dtype);
}

int64_t LayerWriter::fixed_dim(const Operand& x, int axis) const {
  if (axis < hidden_axes() || axis >= x.rank()) fail("its input has too few axes");
  if (!x.dim(axis).is_constant()) fail(fmt::format("axis {} of its input must not vary", axis - hidden_axes()));
  return x.dim(axis).value();
}

Operands LayerWriter::op(NodeSyntax node, const Operands& inputs, int output_count) {
  node.name = layer_.name;
  for (const Operand& input : inputs) {
    node.inputs.push_back(input.name);
    if (input) scope_.define(input.name, {input.value});
  }
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (int i = 0; i < output_count; ++i) node.outputs.push_back(new_name());
  scope_.import_node(node);
  Operands outputs;
  for (const std::string& name : node.outputs) outputs.push_back({name, *scope_.find(name)->tensor()});
  fragment_.nodes.push_back(std::move(node));
  return outputs;
}

Operand LayerWriter::op(std::string op_type, const Operands& inputs, OnnxAttributes attributes) {
  return op({.op_type = std::move(op_type), .attributes = std::move(attributes)}, inputs, 1)[0];
}

Operand LayerWriter::constant(Tensor tensor, std::string name) {
  if (name.empty()) return op("Constant", {}, {{"value", std::move(tensor)}});
  // The assembler renames it, since layers may share a name.
  Operand operand{new_name() + '\0' + name, camshaft::constant(scope_.graph(), tensor)};
  fragment_.initializers.push_back({operand.name, std::move(tensor)});
  return operand;
}

Operand LayerWriter::ints(const Ints& values) {
  return constant(tensor_of_ints(DType::kInt64, {std::ssize(values)}, values));
}

Operand LayerWriter::scalar(double value, DType dtype) { return constant(tensor_of_doubles(dtype, {}, {&value, 1})); }

Operand LayerWriter::placeholder(std::string name, const Type& type) {
  return {std::move(name), scope_.graph().add_parameter(type)};
}

Operand LayerWriter::cast(const Operand& x, DType dtype) {
  return !x || x.dtype() == dtype ? x : op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

Operands LayerWriter::promoted(Operands operands) {
  DType dtype = operands.at(0).dtype();
  for (const Operand& x : operands) dtype = wider(dtype, x.dtype());
  for (Operand& x : operands) x = cast(x, dtype);
  return operands;
}

Operand LayerWriter::concat(const Operands& parts, int64_t axis) { return op("Concat", parts, {{"axis", axis}}); }

Operand LayerWriter::reshape(const Operand& x, const Operand& shape) {
  return op("Reshape", {x, shape}, {{"allowzero", int64_t{1}}});
}

Operand LayerWriter::transpose(const Operand& x, const Ints& permutation) {
  return permutation == count_from(0, x.rank()) ? x : op("Transpose", {x}, {{"perm", permutation}});
}

Operand LayerWriter::move_axis(const Operand& x, int64_t from, int64_t to) {
  Ints permutation = count_from(0, x.rank());
  std::erase(permutation, from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Operand LayerWriter::slice(const Operand& x, int64_t axis, int64_t start, int64_t end) {
  return op("Slice", {x, ints({start}), ints({end}), ints({axis})});
}

Operand LayerWriter::extents(const Operand& x, int64_t start, int64_t end) {
  return op("Shape", {x}, {{"start", start}, {"end", end}});
}

Operand LayerWriter::batched(const Operand& x) {
  if (hidden_axes() == 0 || lowering_.network().inputs().empty()) return x;
  const Operand rows = operand_of(*lowering_.network().inputs()[0]);
  if (rows.dim(0) == x.dim(0)) return x;
  return op("Expand", {x, concat({extents(rows, 0, 1), ints(Ints(x.rank() - 1, 1))})});
}

Operand LayerWriter::unbatched(const Operand& x) { return hidden_axes() == 0 ? x : op("Unsqueeze", {x, ints({0})}); }

}  // namespace camshaft::tensorrt
