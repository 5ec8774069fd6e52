#include "onnx/simplify/shortcuts.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft {
namespace {

bool is_reshaping(const NodeSyntax& node) {
  const std::string& op = node.op_type;
  return op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" || op == "Flatten";
}

void become(NodeSyntax& node, std::string op_type, std::vector<std::string> inputs) {
  node.op_type = std::move(op_type);
  node.inputs = std::move(inputs);
  node.attributes.clear();
}

}  // namespace

const NodeSyntax* Shortcuts::producer_of(const std::string& name) const {
  const auto found = producers_.find(name);
  return found == producers_.end() ? nullptr : &found->second;
}

std::string Shortcuts::add_ints(const Ints& numbers, Shape shape) {
  return add_constant_(tensor_of_ints(DType::kInt64, std::move(shape), numbers));
}

void Shortcuts::remember(const NodeSyntax& node) {
  const std::string& output = node.outputs.front();
  if (is_reshaping(node) || node.op_type == "Transpose") producers_[output] = node;
  if (node.op_type != "Shape") return;
  for (const Dim& dim : known_contents(facts_.value_of(output)).value_or(Dims())) {
    if (!dim.is_constant()) shapes_.try_emplace(dim, output);
  }
}

/// Extents that were picked out, reshaped and joined again, as one Gather from a Shape.
bool Shortcuts::try_read_from_shape(NodeSyntax& node) {
  const Value value = facts_.value_of(node.outputs.front());
  const std::optional<Dims> wanted = known_contents(value);
  if (!wanted || value.dtype() != DType::kInt64 || node.op_type == "Shape") return false;
  const auto varying = std::ranges::find_if_not(*wanted, &Dim::is_constant);
  const auto source = varying == wanted->end() ? shapes_.end() : shapes_.find(*varying);
  if (source == shapes_.end() || (node.op_type == "Gather" && node.inputs.front() == source->second)) return false;
  const Dims held = *known_contents(facts_.value_of(source->second));
  Ints positions;
  for (const Dim& dim : *wanted) positions.push_back(std::ranges::find(held, dim) - held.begin());
  if (std::ranges::count(positions, std::ssize(held)) > 0) return false;
  become(node, "Gather", {source->second, add_ints(positions, *to_constants(value.dims()))});
  return true;
}

/// A shape for Reshape, with 0 for each extent that is copied and -1 for at most one other that varies.
std::optional<Ints> Shortcuts::constant_target(Value from, Value to) const {
  Ints target;
  bool may_copy_zero = false;
  for (int axis = 0; axis < to.rank(); ++axis) {
    const Dim& dim = to.dim(axis);
    if (dim == 0) return std::nullopt;
    const bool is_copied = !dim.is_constant() && axis < from.rank() && dim == from.dim(axis);
    target.push_back(is_copied ? 0 : dim.constant().value_or(-1));
    may_copy_zero = may_copy_zero || (is_copied && !facts_.follows_from_inputs(dim));
  }
  // Beside an extent of zero, -1 could stand for anything, and counts that come from data often are zero.
  return std::ranges::count(target, -1) > (may_copy_zero ? 0 : 1) ? std::nullopt : std::optional(target);
}

bool Shortcuts::try_constant_reshape(NodeSyntax& node, const std::string& source) {
  const Value from = facts_.value_of(source);
  const std::optional<Ints> target = from ? constant_target(from, facts_.value_of(node.outputs.front())) : std::nullopt;
  if (target) become(node, "Reshape", {source, add_ints(*target, {std::ssize(*target)})});
  return target.has_value();
}

bool Shortcuts::try_merge_reshapes(NodeSyntax& node) {
  const NodeSyntax* producer = producer_of(node.inputs.front());
  if (producer == nullptr || !is_reshaping(*producer)) return false;
  if (try_constant_reshape(node, producer->inputs.front())) return true;
  // With allowzero, the shape says nothing about the input's.
  const auto* allows_zero = find_attribute<int64_t>(node, "allowzero");
  if (allows_zero == nullptr || *allows_zero == 0) return try_merge_unsqueezes(node);
  node.inputs.front() = producer->inputs.front();
  return true;
}

bool Shortcuts::try_merge_unsqueezes(NodeSyntax& node) {
  const NodeSyntax& producer = *producer_of(node.inputs.front());
  const Value from = facts_.value_of(producer.inputs.front());
  if (node.op_type != "Unsqueeze" || producer.op_type != "Unsqueeze" || !from) return false;
  const Value to = facts_.value_of(node.outputs.front());
  Ints axes;
  for (int axis = 0, matched = 0; axis < to.rank(); ++axis) {
    if (matched < from.rank() && to.dim(axis) == from.dim(matched)) {
      ++matched;
    } else {
      axes.push_back(axis);
    }
  }
  node.inputs.front() = producer.inputs.front();
  if (node.inputs.size() > 1) {
    node.inputs[1] = add_ints(axes, {std::ssize(axes)});
  } else {
    node.attributes = {{"axes", axes}};
  }
  return true;
}

bool Shortcuts::try_merge_transposes(NodeSyntax& node) {
  const NodeSyntax* producer = producer_of(node.inputs.front());
  if (producer == nullptr || producer->op_type != "Transpose") return false;
  const auto* first = find_attribute<Ints>(*producer, "perm");
  const auto* second = find_attribute<Ints>(node, "perm");
  if (first == nullptr || second == nullptr) return false;
  Ints composed;
  for (const int64_t axis : *second) composed.push_back(first->at(axis < 0 ? axis + first->size() : axis));
  node.inputs.front() = producer->inputs.front();
  node.attributes = {{"perm", composed}};
  return true;
}

std::optional<std::string> Shortcuts::shorten(NodeSyntax& node) {
  if (try_read_from_shape(node)) return "reads its extents straight from a shape";
  if (node.op_type == "Transpose" && try_merge_transposes(node)) return "merged with the Transpose before it";
  if (is_reshaping(node) && try_merge_reshapes(node)) return "merged with the change of shape before it";
  const bool has_computed_target = node.op_type == "Reshape" && facts_.initializer(node.inputs[1]) == nullptr;
  if (has_computed_target && try_constant_reshape(node, std::string(node.inputs[0])))
    return "its shape is now a constant";
  return std::nullopt;
}

}  // namespace camshaft
