#include "onnx/simplify/editor.h"

#include <fmt/format.h>

#include <algorithm>

namespace camshaft {
namespace {

void rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

std::vector<std::string*> names_defined_by(GraphSyntax& graph) {
  std::vector<std::string*> names;
  for (ValueSyntax& input : graph.inputs) names.push_back(&input.name);
  for (NamedTensor& initializer : graph.initializers) names.push_back(&initializer.name);
  for (NodeSyntax& node : graph.nodes) {
    for (std::string& name : node.outputs) {
      if (!name.empty()) names.push_back(&name);
    }
  }
  return names;
}

void rename_uses_in(GraphSyntax& graph, const Renames& renames) {
  if (renames.empty()) return;
  for (NodeSyntax& node : graph.nodes) rename_uses(node, renames);
  for (ValueSyntax& output : graph.outputs) rename(output.name, renames);
}

void rename_captures(GraphSyntax& graph, const Renames& renames) {
  Renames captured;
  for (std::string& name : graph.captures) {
    if (const auto found = renames.find(name); found != renames.end()) name = captured.insert(*found).first->second;
  }
  rename_uses_in(graph, captured);
}

}  // namespace

Editor::Editor(const ModelSyntax& model, const SimplifyOptions& options) : model_(model), options_(options) {
  collect_names(model.graph);
}

void Editor::collect_names(const GraphSyntax& graph) {
  for (const ValueSyntax& input : graph.inputs) names_.insert(input.name);
  for (const NamedTensor& initializer : graph.initializers) names_.insert(initializer.name);
  for (const NodeSyntax& node : graph.nodes) {
    names_.insert(node.name);
    names_.insert(node.outputs.begin(), node.outputs.end());
    for (const AttributeSyntax& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) collect_names(**subgraph);
    }
  }
}

bool Editor::is_standard(const NodeSyntax& node) const {
  return node.domain.empty() && find_function(model_.functions, node) == nullptr;
}

std::string Editor::fresh_name(const std::string& stem) {
  std::string name = stem;
  for (size_t suffix = names_.size(); !names_.insert(name).second; ++suffix) name = fmt::format("{}_{}", stem, suffix);
  return name;
}

void Editor::rename_shadows(GraphSyntax& graph) {
  std::unordered_set<std::string> outer_names;
  rename_shadows(graph, outer_names);
}

void Editor::rename_shadows(GraphSyntax& graph, std::unordered_set<std::string>& outer_names) {
  const std::vector<std::string*> own_names = names_defined_by(graph);
  Renames renames;
  for (std::string* name : own_names) {
    if (outer_names.contains(*name) && !renames.contains(*name)) renames[*name] = fresh_name(*name);
    rename(*name, renames);
  }
  rename_uses_in(graph, renames);

  for (const std::string* name : own_names) outer_names.insert(*name);
  for (NodeSyntax& node : graph.nodes)
    edit_subgraphs(node, [&](GraphSyntax& subgraph) { rename_shadows(subgraph, outer_names); });
  for (const std::string* name : own_names) outer_names.erase(*name);
}

void Editor::note_removed(const NodeSyntax& node, std::string reason) {
  changes_.push_back({node.name, node.op_type, true, std::move(reason)});
}

void Editor::note_rewritten(const NodeSyntax& node, std::string reason) {
  changes_.push_back({node.name, node.op_type, false, std::move(reason)});
}

void Editor::remove_unused(GraphSyntax& graph) {
  for (const NodeSyntax& node : remove_unused_nodes(graph)) note_removed(node, "nothing needs its result");
  std::unordered_set<std::string> used;
  for (const ValueSyntax& input : graph.inputs) used.insert(input.name);
  for (const ValueSyntax& output : graph.outputs) used.insert(output.name);
  for (const NodeSyntax& node : graph.nodes) {
    for (const std::string* name : names_used_by(node)) used.insert(*name);
  }
  std::erase_if(graph.initializers, [&](const NamedTensor& initializer) { return !used.contains(initializer.name); });
  std::erase_if(graph.annotations, [&](const ValueSyntax& value) { return !used.contains(value.name); });
}

void rename_uses(NodeSyntax& node, const Renames& renames) {
  for (std::string& name : node.inputs) rename(name, renames);
  edit_subgraphs(node, [&](GraphSyntax& graph) { rename_captures(graph, renames); });
}

void edit_subgraphs(NodeSyntax& node, const std::function<void(GraphSyntax&)>& edit) {
  for (AttributeSyntax& attribute : node.attributes) {
    auto* subgraph = std::get_if<SubgraphRef>(&attribute.value);
    if (subgraph == nullptr) continue;
    auto copy = std::make_shared<GraphSyntax>(**subgraph);
    edit(*copy);
    *subgraph = std::move(copy);
  }
}

bool has_subgraphs(const NodeSyntax& node) {
  return std::ranges::any_of(node.attributes, [](const AttributeSyntax& attribute) {
    return std::holds_alternative<SubgraphRef>(attribute.value);
  });
}

}  // namespace camshaft
