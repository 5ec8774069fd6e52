#include "passes/node_patterns.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

namespace camshaft {
namespace {

std::unordered_set<OriginRef> origins_in(Graph& graph) {
  std::unordered_set<OriginRef> origins;
  for_each_graph(graph, [&](const Graph& each) {
    for (const Node* node : each.all_nodes()) origins.insert(node->origins().begin(), node->origins().end());
  });
  return origins;
}

}  // namespace

NodePatterns::NodePatterns(std::span<const std::string> patterns) : exact_(patterns.begin(), patterns.end()) {
  for (const std::string& pattern : patterns) {
    if (pattern.find_first_of("*?[") != std::string::npos) with_wildcards_.push_back(pattern);
  }
}

bool NodePatterns::matches(const std::string& name, const std::string& op_type) const {
  const auto fits = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; };
  return exact_.contains(name) || exact_.contains(op_type) || std::ranges::any_of(with_wildcards_, fits);
}

bool NodePatterns::matches(const Node& node) const {
  return !exact_.empty() && std::ranges::any_of(node.origins(), [&](const OriginRef& origin) {
    return matches(origin->name, origin->op_type);
  });
}

std::vector<std::string> computed_nodes(Graph& graph) {
  std::set<std::string> names;
  for (const OriginRef& origin : origins_in(graph)) names.insert(origin->name);
  return {names.begin(), names.end()};
}

void require_matches(Graph& graph, std::span<const std::string> patterns) {
  if (patterns.empty()) return;
  const std::unordered_set<OriginRef> origins = origins_in(graph);
  for (const std::string& pattern : patterns) {
    const NodePatterns one({&pattern, 1});
    if (std::ranges::none_of(origins,
                             [&](const OriginRef& origin) { return one.matches(origin->name, origin->op_type); })) {
      throw Error(
          "no node that the model computes matches \"" + pattern + "\"",
          "give a node's name, an operator, or a pattern such as \"/encoder/*\"; `camshaft inspect` lists them");
    }
  }
}

}  // namespace camshaft
