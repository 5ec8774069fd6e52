#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// Picks ONNX nodes by name, by operator, or by a shell-style pattern on the name, such as "/encoder/*/Add".
class NodePatterns {
 public:
  explicit NodePatterns(std::span<const std::string> patterns = {});

  bool matches(const std::string& name, const std::string& op_type) const;
  /// Whether any of the ONNX nodes that `node` stands for matches.
  bool matches(const Node& node) const;

 private:
  std::unordered_set<std::string> exact_;
  std::vector<std::string> with_wildcards_;
};

/// The names of the ONNX nodes that the graph or its regions compute, sorted.
std::vector<std::string> computed_nodes(Graph& graph);

/// Fails if one of the patterns matches nothing that the graph or its regions compute, which is likely a misspelling.
void require_matches(Graph& graph, std::span<const std::string> patterns);

}  // namespace camshaft
