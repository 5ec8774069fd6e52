#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "onnx/syntax.h"

struct OrtGraph;

namespace camshaft::ort {

struct HostNode {
  NodeSyntax syntax;               ///< It always has a name.
  std::vector<std::string> reads;  ///< Its inputs, and what its subgraphs capture.
  std::string obstacle;            ///< Why Camshaft does not take it. Empty if nothing speaks against that.
};

/// A graph that ONNX Runtime offers, in the importer's terms. Its weights are borrowed, so it must not outlive the call
/// in which it was offered.
struct HostGraph {
  Opsets opsets;
  std::vector<HostNode> nodes;  ///< In ONNX Runtime's order, which is topological.
  std::map<std::string, TypeSyntax> types;
  std::map<std::string, Tensor> constants;
  std::set<std::string> outputs;
};

HostGraph read_graph(const OrtGraph& graph);

}  // namespace camshaft::ort
