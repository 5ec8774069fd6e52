#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "onnx/scope.h"
#include "onnx/simplify/editor.h"
#include "onnx/support.h"

namespace camshaft {

/// What the importer can tell of one ONNX graph's values, as it is shown the nodes in order. Nothing is known of the
/// outputs of a node that it cannot import, nor of what follows from them.
class Facts {
 public:
  /// For the main graph.
  Facts(const Editor& editor, const GraphSyntax& graph);
  /// For a subgraph. Its inputs stay unknown, since a loop may give them other shapes than they declare.
  Facts(Facts& outer, const GraphSyntax& graph);

  void learn(const NodeSyntax& node);
  void learn_constant(const std::string& name, const Tensor& tensor);

  /// Null unless `name` is a plain tensor whose type is known.
  Value value_of(const std::string& name);
  /// Null unless `name` is an initializer, here or in a graph around this one.
  const Tensor* initializer(const std::string& name) const;
  std::optional<Tensor> try_constant(Value value) { return region_.contents().try_constant(value); }
  /// Whether `dim` is made of the extents of the model's inputs alone.
  bool follows_from_inputs(const Dim& dim) const;
  /// With the extents that are numbers or named by an input.
  TypeSyntax declaration_of(Value value) const;

 private:
  void learn_input(const ValueSyntax& input);

  const Editor& editor_;
  const Facts* outer_ = nullptr;
  Region region_;
  Scope scope_;
  SupportCheck support_;
  std::unordered_set<std::string> known_;
  std::unordered_map<std::string, Tensor> initializers_;
  std::unordered_map<std::string, Dim> symbols_;
  std::unordered_map<Dim, std::string, DimHash> input_extents_;  ///< With their names, where they have any.
};

}  // namespace camshaft
