#include "tensorrt/rename.h"

namespace camshaft::tensorrt {
namespace {

void rename(std::string& name, const Renaming& names) {
  if (const auto found = names.find(name); found != names.end() && !name.empty()) name = found->second;
}

SubgraphRef renamed(const SubgraphRef& graph, const Renaming& names) {
  Renaming captured;
  for (const std::string& name : graph->captures) {
    if (const auto found = names.find(name); found != names.end() && found->second != name) captured.insert(*found);
  }
  if (captured.empty()) return graph;
  GraphSyntax copy = *graph;
  for (NodeSyntax& node : copy.nodes) tensorrt::rename(node, captured);
  for (ValueSyntax& output : copy.outputs) {
    output.extras.clear();  // They hold the old name.
    rename(output.name, captured);
  }
  for (std::string& name : copy.captures) rename(name, captured);
  return std::make_shared<const GraphSyntax>(std::move(copy));
}

}  // namespace

void rename(NodeSyntax& node, const Renaming& names) {
  for (std::string& name : node.inputs) rename(name, names);
  for (std::string& name : node.outputs) rename(name, names);
  for (AttributeSyntax& attribute : node.attributes) {
    if (auto* graph = std::get_if<SubgraphRef>(&attribute.value)) *graph = renamed(*graph, names);
  }
}

}  // namespace camshaft::tensorrt
