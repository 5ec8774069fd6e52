#include "onnx/simplify/facts.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft {

Facts::Facts(const Editor& editor, const GraphSyntax& graph)
    : editor_(editor), scope_(region_, editor.opsets(), editor.functions()), support_(editor.functions()) {
  for (const ValueSyntax& input : graph.inputs) learn_input(input);
}

Facts::Facts(Facts& outer, const GraphSyntax& graph)
    : editor_(outer.editor_),
      outer_(&outer),
      region_(&outer.region_),
      scope_(region_, outer.scope_),
      support_(editor_.functions()) {
  for (const std::string& name : graph.captures) {
    if (outer.known_.contains(name)) known_.insert(name);
    if (const Tensor* tensor = outer.initializer(name)) initializers_[name] = *tensor;
  }
}

void Facts::learn_input(const ValueSyntax& input) {
  const TypeSyntax& type = input.type;
  if (!type.dtype || !type.shape || type.is_sequence || type.is_optional) return;
  Dims dims;
  for (const ExtentSyntax& extent : *type.shape) {
    if (extent.number > kMaxExtent) return;
    if (extent.number) {
      dims.emplace_back(*extent.number);
      continue;
    }
    const Dim symbol = Dim::symbol(extent.name);
    dims.push_back(extent.name.empty() ? symbol : symbols_.try_emplace(extent.name, symbol).first->second);
    input_extents_[dims.back()] = extent.name;
  }
  scope_.define(input.name, {region_.graph().add_parameter({*type.dtype, dims})});
  known_.insert(input.name);
}

void Facts::learn(const NodeSyntax& node) {
  const auto is_known = [&](const std::string* name) { return known_.contains(*name); };
  if (!std::ranges::all_of(names_used_by(node), is_known) || !support_.admits(node, editor_.opsets())) return;
  try {
    scope_.import_node(node);
    known_.insert(node.outputs.begin(), node.outputs.end());
    known_.erase("");
  } catch (const Error&) {
    return;  // The node stays as it is, and another runtime may make more of it.
  }
}

void Facts::learn_constant(const std::string& name, const Tensor& tensor) {
  scope_.define(name, {constant(region_.graph(), tensor)});
  known_.insert(name);
  initializers_[name] = tensor;
}

Value Facts::value_of(const std::string& name) {
  if (!known_.contains(name)) return {};
  const OnnxValue value = scope_.lookup(name);
  return value.tensor() != nullptr && !value.is_present ? *value.tensor() : Value();
}

const Tensor* Facts::initializer(const std::string& name) const {
  const auto found = initializers_.find(name);
  return found == initializers_.end() ? nullptr : &found->second;
}

bool Facts::follows_from_inputs(const Dim& dim) const {
  if (outer_ != nullptr) return outer_->follows_from_inputs(dim);
  Dims symbols;
  collect_symbols(dim, symbols);
  return std::ranges::all_of(symbols, [&](const Dim& symbol) { return input_extents_.contains(symbol); });
}

TypeSyntax Facts::declaration_of(Value value) const {
  TypeSyntax type = type_syntax_of({value});
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto named = input_extents_.find(value.dim(axis));
    if (named != input_extents_.end()) (*type.shape)[axis].name = named->second;
  }
  return type;
}

}  // namespace camshaft
