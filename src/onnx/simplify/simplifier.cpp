#include "onnx/simplify/simplifier.h"

#include <algorithm>

#include "base/text.h"
#include "onnx/simplify/sweep.h"
#include "reference/folding_allowance.h"

namespace camshaft {
namespace {

std::vector<ValueSyntax>::iterator find_port(std::vector<ValueSyntax>& ports, const std::string& name,
                                             std::string_view role) {
  const auto found = std::ranges::find(ports, name, &ValueSyntax::name);
  if (found != ports.end()) return found;
  throw Error(fmt::format("the model has no {} named \"{}\"", role, name),
              fmt::format("use one of: {}", join(ports, ", ", [](const ValueSyntax& port) { return port.name; })));
}

void fix_shape(ValueSyntax& input, const Shape& shape) {
  const TypeSyntax& type = input.type;
  const bool has_other_rank = type.shape && type.shape->size() != shape.size();
  if (!type.dtype || type.is_sequence || has_other_rank ||
      std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    throw Error(fmt::format("input \"{}\" cannot take the shape [{}]", input.name, join(shape)),
                "give a tensor input one size for each of its axes");
  }
  input.extras.clear();
  input.type.shape.emplace();
  for (const int64_t extent : shape) input.type.shape->push_back({.number = extent});
}

void edit_ports(GraphSyntax& graph, const SimplifyOptions& options) {
  if (!options.keep_initializer_inputs) {
    std::unordered_set<std::string_view> weights;
    for (const NamedTensor& initializer : graph.initializers) weights.insert(initializer.name);
    std::erase_if(graph.inputs, [&](const ValueSyntax& input) { return weights.contains(input.name); });
  }
  for (const auto& [name, shape] : options.fixed_shapes) fix_shape(*find_port(graph.inputs, name, "input"), shape);
  for (const std::string& name : options.dropped_outputs) graph.outputs.erase(find_port(graph.outputs, name, "output"));
  if (graph.outputs.empty()) throw Error("the model would have no outputs", "keep at least one");
  if (!graph.captures.empty()) throw Error(diagnose(nullptr, undefined_name(graph.captures.front())));
}

/// Declares the types of inner values, for viewers. Outputs keep their declarations, unless fixed shapes outdate them.
void annotate(GraphSyntax& graph, Facts& facts, bool redeclare_outputs) {
  std::unordered_set<std::string_view> outputs;
  for (ValueSyntax& output : graph.outputs) {
    outputs.insert(output.name);
    const Value value = facts.value_of(output.name);
    if (redeclare_outputs && value) output = {output.name, facts.declaration_of(value)};
  }
  for (const NodeSyntax& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      const Value value = outputs.contains(name) ? Value() : facts.value_of(name);
      if (value) graph.annotations.push_back({name, facts.declaration_of(value)});
    }
  }
}

}  // namespace

std::vector<NodeChange> simplify_model(ModelSyntax& model, const SimplifyOptions& options) {
  edit_ports(model.graph, options);
  const FoldingAllowance allowance(weight_bytes(model.graph));
  Editor editor(model, options);
  editor.rename_shadows(model.graph);
  Facts facts(editor, model.graph);
  sweep_graph(model.graph, facts, editor);
  annotate(model.graph, facts, !options.fixed_shapes.empty());
  return editor.take_changes();
}

std::map<std::string, int64_t> count_operators(const GraphSyntax& graph) {
  std::map<std::string, int64_t> counts;
  for (const NodeSyntax& node : graph.nodes) {
    ++counts[node.op_type];
    for (const AttributeSyntax& attribute : node.attributes) {
      const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value);
      if (subgraph == nullptr) continue;
      for (const auto& [op_type, count] : count_operators(**subgraph)) counts[op_type] += count;
    }
  }
  return counts;
}

}  // namespace camshaft
