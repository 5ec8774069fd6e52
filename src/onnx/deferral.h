#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx/scope.h"

namespace camshaft {

/// Gathers the nodes of the main graph that must wait for the run, and makes a Deferred of them.
class Deferral {
 public:
  explicit Deferral(Scope& scope) : scope_(scope) {}

  /// An input of unknown rank, as the parameters that Port describes.
  void add_unranked(const ValueSyntax& input, Values parameters);
  /// Whether only the deferred part will know what `name` stands for.
  bool holds(const std::string& name) const { return waiting_.contains(name) || unranked_.contains(name); }
  /// A node that reads what holds() is true of.
  void add(const NodeSyntax& node);
  /// A node that raised `request`, or holds one that did. False if there is nothing more that a run could tell it.
  bool try_add(const NodeSyntax& node, const Undecided::Request& request);

  /// The deferred part of `model`, with the given outputs. What the main graph must give it is appended to `results`.
  /// Outputs that have no type are given one.
  Deferred finish(const ModelSyntax& model, std::vector<ValueSyntax>& outputs, Values& results);

 private:
  struct Unranked {
    TypeSyntax type;
    Values parameters;
  };

  bool request_all(const NodeSyntax& node, Deferred::Need need, bool (*is_candidate)(Value));
  void request(const std::string& name, Deferred::Need need);
  void pass_on(const std::string& name, Values& results);
  void pass_on_value(const std::string& name, const OnnxValue& value, Values& results);
  std::string name_for(const Dim& dim);

  Scope& scope_;
  std::unordered_map<std::string, Unranked> unranked_;
  std::unordered_set<std::string> waiting_;
  std::unordered_map<std::string, Deferred::Need> needs_;
  std::unordered_map<Dim, std::string, DimHash> dim_names_;
  std::unordered_set<std::string> used_dim_names_;
  GraphSyntax graph_;
  std::vector<ValueSyntax> weight_inputs_;
  Deferred deferred_;
};

}  // namespace camshaft
