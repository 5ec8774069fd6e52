// The driver that applies rewrite rules to a graph. docs/architecture.md shows how to write one.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// What a rule made of one value.
class [[nodiscard]] Outcome {
 public:
  static Outcome no_match() { return {}; }
  /// The pattern is there but a condition fails. The debug log shows `reason`, which must outlive the rule.
  static Outcome declined(std::string_view reason);

  bool is_replaced() const { return replaced_; }
  std::string_view reason() const { return reason_; }

 private:
  friend class Rewriter;
  bool replaced_ = false;
  std::string_view reason_;
};

/// Edits a graph on behalf of one rule. The nodes added since its construction are "fresh".
class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph), first_fresh_id_(graph.id_limit()) {}

  Graph& graph() const { return graph_; }

  /// Makes the users of `old_value` use `replacement`, and erases what that leaves unused, handing its origins on.
  /// It declines unless the extents are provably equal. `replacement` must not depend on `old_value`. A float stored
  /// differently is adapted: a fresh computing node is retyped, and anything else goes through stored_as().
  Outcome replace(Value old_value, Value replacement);

  /// Erases the fresh nodes that nothing uses. Returns the nodes that may match anew: the remaining fresh ones,
  /// oldest first, and then those whose operands have changed or lost their other users.
  std::vector<Node*> finish();

 private:
  bool is_fresh(const Node& node) const { return node.id() >= first_fresh_id_; }
  Value with_type(Value value, const Type& type) const;
  void inherit_origins(Value replacement, const std::vector<Node*>& erased) const;

  Graph& graph_;
  int first_fresh_id_;
  std::vector<Node*> affected_;
};

/// A rule sees the result of each node that has exactly one. What it builds gets that node's origins, and is
/// discarded unless a replacement uses it.
struct Rule {
  std::string_view name;
  std::function<Outcome(Rewriter& rewriter, Value root)> apply;
};
using Rules = std::vector<Rule>;

/// Tries the rules, in order, on every node of `graph` and its regions, operands before users, and again on whatever
/// a rewrite adds or affects, until none applies. Dead nodes are removed. Returns whether anything changed.
///
/// CAMSHAFT_REWRITE_LIMIT=N in the environment stops the process's rewriting after N rewrites, to bisect a wrong
/// result, and CAMSHAFT_LOG=debug numbers them.
bool apply_rules(Graph& graph, const Rules& rules);
/// The same, but each existing node is tried once and fresh ones not at all, so a rule may match its own output.
bool apply_rules_once(Graph& graph, const Rules& rules);

/// A node with the op and origins of `original`, which has one result and no regions. Nothing is checked.
Value rebuild(const Node& original, Values operands, Dims dims, Attributes attributes);
/// The same, with its attributes too.
Value rebuild(const Node& original, Values operands, Dims dims);

}  // namespace camshaft
