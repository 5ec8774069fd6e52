// An ONNX model as its author wrote it, with what the importer can say of it.
#pragma once

#include <camshaft/error.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace camshaft {

struct ModelOutline {
  struct Value {
    std::string name;
    std::string type;  ///< Such as "f32[batch, 3]". Empty if it is unknown, as it is behind an obstacle.
  };
  struct Node {
    std::string name;
    std::string op_type;        ///< With its domain, unless that is ONNX's own.
    std::vector<Value> inputs;  ///< And what its subgraphs capture.
    std::vector<Value> outputs;
    std::vector<std::pair<std::string, std::string>> attributes;  ///< Long values are cut short.
    std::vector<std::string> inner_nodes;                         ///< The names of those in its subgraphs.
  };

  std::map<std::string, int> opsets;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  /// Those of the main graph that the outputs need, each after those that it reads.
  std::vector<Node> nodes;
  std::map<std::string, int64_t> operator_counts;  ///< Of those nodes and their subgraphs.
  std::vector<Diagnostic> obstacles;               ///< To importing it.
};

/// Both fail only if the model cannot be read at all. `outputs` are as in BuildOptions.
ModelOutline outline_onnx_file(const std::string& path, std::span<const std::string> outputs);
ModelOutline outline_onnx_bytes(std::string_view bytes, const std::string& folder,
                                std::span<const std::string> outputs);

}  // namespace camshaft
