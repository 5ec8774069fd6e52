#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "onnx/simplify/simplifier.h"

namespace camshaft {

/// What the simplifier's passes share, across all the graphs of a model.
class Editor {
 public:
  Editor(const ModelSyntax& model, const SimplifyOptions& options);

  const SimplifyOptions& options() const { return options_; }
  const Opsets& opsets() const { return model_.opsets; }
  const Functions& functions() const { return model_.functions; }
  /// Whether the node is one of ONNX's own operators, and not a function of the model that has such a name.
  bool is_standard(const NodeSyntax& node) const;

  /// A name like `stem` that nothing in the model has.
  std::string fresh_name(const std::string& stem);
  /// Renames what a subgraph defines under a name that a graph around it also defines. After that, one outer name can
  /// stand in for another anywhere.
  void rename_shadows(GraphSyntax& graph);
  void note_removed(const NodeSyntax& node, std::string reason);
  void note_rewritten(const NodeSyntax& node, std::string reason);
  /// Removes the nodes and initializers that no output needs.
  void remove_unused(GraphSyntax& graph);
  std::vector<NodeChange> take_changes() { return std::move(changes_); }

 private:
  void collect_names(const GraphSyntax& graph);
  void rename_shadows(GraphSyntax& graph, std::unordered_set<std::string>& outer_names);

  const ModelSyntax& model_;
  const SimplifyOptions& options_;
  std::unordered_set<std::string> names_;
  std::vector<NodeChange> changes_;
};

using Renames = std::unordered_map<std::string, std::string>;

/// Renames what a node reads, in its subgraphs too.
void rename_uses(NodeSyntax& node, const Renames& renames);
/// Replaces each of a node's subgraphs with an edited copy.
void edit_subgraphs(NodeSyntax& node, const std::function<void(GraphSyntax&)>& edit);
bool has_subgraphs(const NodeSyntax& node);

/// The attribute's value, or null if it is absent or of another kind.
template <class T>
const T* find_attribute(const NodeSyntax& node, std::string_view name) {
  for (const AttributeSyntax& attribute : node.attributes) {
    if (attribute.name == name) return std::get_if<T>(&attribute.value);
  }
  return nullptr;
}

}  // namespace camshaft
