#include "partition.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/dtypes.h"
#include "onnx/import.h"
#include "onnx/protobuf.h"
#include "onnx/support.h"

namespace camshaft::ort {
namespace {

void refuse_by_operator(HostGraph& graph, const ProviderOptions& options) {
  const Functions none;  // ONNX Runtime inlines the model's functions when no provider takes their calls.
  for (HostNode& node : graph.nodes) {
    if (!node.obstacle.empty()) continue;
    SupportCheck support(none);
    if (options.excluded_operators.contains(node.syntax.op_type)) {
      node.obstacle = "trt_op_types_to_exclude names it";
    } else if (!support.admits(node.syntax, graph.opsets)) {
      node.obstacle = support.diagnostics().front().cause;
    }
  }
}

/// A part holds the nodes whose longest history has left Camshaft the same number of times.
std::vector<Part> group_nodes(const HostGraph& graph) {
  struct Source {
    size_t departures;
    bool is_ours;
  };
  std::map<std::string_view, Source> sources;
  std::vector<Part> parts;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const HostNode& node = graph.nodes[index];
    const bool is_ours = node.obstacle.empty();
    size_t departures = 0;
    for (const std::string& name : node.reads) {
      const auto source = sources.find(name);
      if (source == sources.end()) continue;
      departures = std::max(departures, source->second.departures + (source->second.is_ours && !is_ours ? 1 : 0));
    }
    for (const std::string& name : node.syntax.outputs) sources[name] = {departures, is_ours};
    if (!is_ours) continue;
    if (departures == parts.size()) parts.emplace_back();
    parts[departures].push_back(index);
  }
  return parts;
}

/// Whether ONNX Runtime and Camshaft lay such a value out alike.
bool can_cross_border(const TypeSyntax& type) {
  return type.dtype && *type.dtype != DType::kString && !(is_opaque(*type.dtype) && bit_width(*type.dtype) < 8);
}

bool touches(const HostNode& node, const std::string& name) {
  return std::ranges::count(node.reads, name) + std::ranges::count(node.syntax.outputs, name) > 0;
}

std::vector<Diagnostic> border_obstacles(const HostGraph& graph, const Part& part, const GraphSyntax& cut) {
  std::vector<Diagnostic> obstacles;
  for (const std::vector<ValueSyntax>* values : {&cut.inputs, &cut.outputs}) {
    for (const ValueSyntax& value : *values) {
      if (can_cross_border(value.type)) continue;
      for (const size_t index : part) {
        if (!touches(graph.nodes[index], value.name)) continue;
        obstacles.push_back({.node = graph.nodes[index].syntax.name,
                             .cause = fmt::format("\"{}\" is not a plain tensor of numbers", value.name)});
      }
    }
  }
  return obstacles;
}

/// A known operator may still have attributes or types that the importer refuses, and only importing tells.
std::vector<Diagnostic> obstacles_in(const HostGraph& graph, const Part& part, const ProviderOptions& options) {
  if (part.size() < options.fewest_nodes) return {{.cause = "its part is smaller than trt_min_subgraph_size"}};
  const ModelSyntax model = model_of(graph, part);
  std::vector<Diagnostic> obstacles = border_obstacles(graph, part, model.graph);
  if (!obstacles.empty()) return obstacles;
  try {
    import_onnx_bytes(write_model(model));
    return {};
  } catch (const Error& error) {
    return error.diagnostics();
  }
}

/// Refuses the nodes that are named. An obstacle that names none of them may lie in a subgraph, so the nodes that have
/// one go next, and failing those the whole part.
void refuse_nodes(HostGraph& graph, const Part& part, const std::vector<Diagnostic>& obstacles) {
  const auto refuse_if = [&](const auto& is_to_blame, const Diagnostic& obstacle) {
    bool found = false;
    for (const size_t index : part) {
      if (!is_to_blame(graph.nodes[index].syntax)) continue;
      graph.nodes[index].obstacle = obstacle.cause;
      found = true;
    }
    return found;
  };
  bool any_named = false;
  for (const Diagnostic& obstacle : obstacles) {
    any_named |= refuse_if([&](const NodeSyntax& node) { return node.name == obstacle.node; }, obstacle);
  }
  const auto has_subgraph = [](const NodeSyntax& node) {
    return std::ranges::any_of(node.attributes, [](const AttributeSyntax& attribute) {
      return std::holds_alternative<SubgraphRef>(attribute.value);
    });
  };
  if (any_named || refuse_if(has_subgraph, obstacles.front())) return;
  refuse_if([](const NodeSyntax&) { return true; }, obstacles.front());
}

std::set<std::string> names_needed_outside(const HostGraph& graph, const Part& part) {
  std::set<std::string> names = graph.outputs;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const std::vector<std::string>& reads = graph.nodes[index].reads;
    if (!std::ranges::binary_search(part, index)) names.insert(reads.begin(), reads.end());
  }
  return names;
}

}  // namespace

std::vector<Part> partition(HostGraph& graph, const ProviderOptions& options) {
  refuse_by_operator(graph, options);
  std::set<Part> accepted;
  while (true) {  // Each round but the last refuses a node.
    std::vector<Part> parts = group_nodes(graph);
    bool is_settled = true;
    for (const Part& part : parts) {
      if (accepted.contains(part)) continue;
      const std::vector<Diagnostic> obstacles = obstacles_in(graph, part, options);
      if (obstacles.empty()) {
        accepted.insert(part);
      } else {
        refuse_nodes(graph, part, obstacles);
        is_settled = false;
      }
    }
    if (is_settled) return parts;
  }
}

ModelSyntax model_of(const HostGraph& graph, const Part& part) {
  const std::set<std::string> needed = names_needed_outside(graph, part);
  ModelSyntax model{.opsets = graph.opsets};
  std::set<std::string> defined;
  for (const size_t index : part) {
    const HostNode& node = graph.nodes[index];
    for (const std::string& name : node.reads) {
      if (!defined.insert(name).second) continue;
      if (const auto constant = graph.constants.find(name); constant != graph.constants.end()) {
        model.graph.initializers.push_back({name, constant->second});
      } else {
        model.graph.inputs.push_back({name, graph.types.at(name)});
      }
    }
    for (const std::string& name : node.syntax.outputs) {
      defined.insert(name);
      if (needed.contains(name)) model.graph.outputs.push_back({name, graph.types.at(name)});
    }
    model.graph.nodes.push_back(node.syntax);
  }
  return model;
}

}  // namespace camshaft::ort
