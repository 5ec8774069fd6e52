#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "onnx/simplify/facts.h"

namespace camshaft {

/// Rewrites nodes to read from further back, so that the nodes between may fall out of use.
class Shortcuts {
 public:
  /// `add_constant` gives the name of an initializer that holds a tensor.
  Shortcuts(Facts& facts, std::function<std::string(const Tensor&)> add_constant)
      : facts_(facts), add_constant_(std::move(add_constant)) {}

  /// For a standard node of one output whose type is known. Gives the reason, if it changed the node.
  std::optional<std::string> shorten(NodeSyntax& node);
  /// Each such node that stays in the graph.
  void remember(const NodeSyntax& node);

 private:
  const NodeSyntax* producer_of(const std::string& name) const;
  std::string add_ints(const Ints& numbers, Shape shape);
  std::optional<Ints> constant_target(Value from, Value to) const;
  bool try_read_from_shape(NodeSyntax& node);
  bool try_constant_reshape(NodeSyntax& node, const std::string& source);
  bool try_merge_reshapes(NodeSyntax& node);
  bool try_merge_unsqueezes(NodeSyntax& node);
  bool try_merge_transposes(NodeSyntax& node);

  Facts& facts_;
  std::function<std::string(const Tensor&)> add_constant_;
  std::unordered_map<std::string, NodeSyntax> producers_;
  std::unordered_map<Dim, std::string, DimHash> shapes_;  ///< The first Shape output that holds each extent.
};

}  // namespace camshaft
