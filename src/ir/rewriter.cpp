#include "ir/rewriter.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>

#include "base/check.h"
#include "base/log.h"
#include "base/work.h"
#include "ir/builder.h"

namespace camshaft {
namespace {

bool is_storage_float(DType dtype) { return compute_type(dtype) == DType::kFloat32; }

/// Whether the node may be given any float storage type without changing its meaning.
bool can_retype(Value value) {
  return computes(value.op()) && value.node().result_count() == 1 && !value.is_map(ScalarFunction::kCast) &&
         !value.is_map(ScalarFunction::kBitcast);
}

std::atomic<int64_t> rewrites_done{0};

int64_t rewrite_limit() {
  static const int64_t limit = [] {
    const char* text = std::getenv("CAMSHAFT_REWRITE_LIMIT");
    return text == nullptr ? std::numeric_limits<int64_t>::max() : int64_t{std::strtoll(text, nullptr, 10)};
  }();
  return limit;
}

void log_outcome(const Rule& rule, const Node& node, const Outcome& outcome) {
  if (!is_logged(LogLevel::kDebug) || (!outcome.is_replaced() && outcome.reason().empty())) return;
  const std::string_view place = node.origin() ? std::string_view(node.origin()->name) : name_of(node.op());
  log_message(LogLevel::kDebug, outcome.is_replaced()
                                    ? fmt::format("rewrite {}: {} at \"{}\"", rewrites_done.load(), rule.name, place)
                                    : fmt::format("{} declined at \"{}\": {}", rule.name, place, outcome.reason()));
}

/// Applies rules to one graph, without entering its regions.
class Driver {
 public:
  Driver(Graph& graph, const Rules& rules, bool revisits) : graph_(graph), rules_(rules), revisits_(revisits) {}

  bool run() {
    graph_.remove_dead_nodes();
    enqueue(graph_.ordered_nodes());
    // Rules that undo each other would never stop. Any graph on the way is correct, so stopping early is safe.
    const size_t budget = 1000 + 100 * pending_.size();
    size_t rewrites = 0;
    while (!pending_.empty() && rewrites < budget && rewrites_done < rewrite_limit()) {
      count_work(kStepsPerNode);
      Node& node = *pending_.back();
      pending_.pop_back();
      is_pending_[node.id()] = false;
      if (visit(node)) ++rewrites;
    }
    if (rewrites == budget) {
      log_message(LogLevel::kWarning, fmt::format("the rules that begin with {} did not settle", rules_[0].name));
    }
    if (rewrites > 0) graph_.remove_dead_nodes();
    return rewrites > 0;
  }

 private:
  /// The first of `nodes` is visited next.
  void enqueue(const std::vector<Node*>& nodes) {
    is_pending_.resize(graph_.id_limit());
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (is_pending_[(*node)->id()]) continue;
      is_pending_[(*node)->id()] = true;
      pending_.push_back(*node);
    }
  }

  bool visit(Node& node) {
    if (node.is_erased() || node.result_count() != 1 || node.result().uses().empty()) return false;
    const Graph::OriginScope scope(graph_, node.origins());
    for (const Rule& rule : rules_) {
      Rewriter rewriter(graph_);
      const Outcome outcome = rule.apply(rewriter, node.result());
      const std::vector<Node*> affected = rewriter.finish();
      if (outcome.is_replaced()) ++rewrites_done;
      log_outcome(rule, node, outcome);
      if (!outcome.is_replaced()) continue;
      if (revisits_) enqueue(affected);
      return true;
    }
    return false;
  }

  Graph& graph_;
  const Rules& rules_;
  bool revisits_;
  std::vector<Node*> pending_;
  std::vector<bool> is_pending_;
};

bool drive(Graph& graph, const Rules& rules, bool revisits) {
  bool changed = false;
  for_each_graph(graph, [&](Graph& each) { changed |= Driver(each, rules, revisits).run(); });
  return changed;
}

}  // namespace

Outcome Outcome::declined(std::string_view reason) {
  Outcome outcome;
  outcome.reason_ = reason;
  return outcome;
}

Outcome Rewriter::replace(Value old_value, Value replacement) {
  // Extents can be equal with no proof: the prover's work is bounded, and a loaded graph is only checked for disproofs.
  if (!std::ranges::equal(replacement.dims(), old_value.dims(), provably_equal))
    return Outcome::declined("the replacement's extents are not provably the same");
  replacement = with_type(replacement, old_value.type());
  if (replacement == old_value) return Outcome::no_match();

  for (const Use& use : old_value.uses()) affected_.push_back(use.user);
  graph_.replace_uses(old_value, replacement);
  std::vector<Node*> operands;
  for (const Value operand : old_value.node().operands()) operands.push_back(&operand.node());
  inherit_origins(replacement, graph_.erase_if_unused(old_value.node()));
  for (const Node* operand : operands) {
    if (operand->is_erased() || operand->result_count() != 1 || !operand->result().has_one_use()) continue;
    affected_.push_back(operand->result().uses().front().user);
  }

  Outcome outcome;
  outcome.replaced_ = true;
  return outcome;
}

std::vector<Node*> Rewriter::finish() {
  if (graph_.id_limit() == first_fresh_id_) return std::move(affected_);
  std::vector<Node*> nodes = graph_.nodes_since(first_fresh_id_);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!(*node)->is_erased()) graph_.erase_if_unused(**node);
  }
  nodes.insert(nodes.end(), affected_.begin(), affected_.end());
  std::erase_if(nodes, [](const Node* node) { return node->is_erased(); });
  return nodes;
}

Value Rewriter::with_type(Value value, const Type& type) const {
  if (value.dims() != type.dims) value = graph_.add(Op::kReshape, {value}, {}, {{value.dtype(), type.dims}}).result();
  if (value.dtype() == type.dtype) return value;
  check(is_storage_float(value.dtype()) && is_storage_float(type.dtype), "a rewrite keeps the kind of number");

  Values chain{value};
  const auto is_private = [&](Value link) {
    return is_fresh(link.node()) && link.uses().size() == (link == value ? 0U : 1U);
  };
  while (is_private(chain.back()) && (chain.back().op() == Op::kReshape || chain.back().op() == Op::kTranspose)) {
    chain.push_back(chain.back().operand(0));
  }
  if (!is_private(chain.back()) || !can_retype(chain.back())) return stored_as(value, type.dtype);
  for (const Value link : chain) link.node().set_dtype(0, type.dtype);
  return value;
}

void Rewriter::inherit_origins(Value replacement, const std::vector<Node*>& erased) const {
  Value heir = replacement;
  while (is_fresh(heir.node()) && !computes(heir.op()) && heir.node().operand_count() > 0) heir = heir.operand(0);
  if (!is_fresh(heir.node()) || !computes(heir.op())) return;
  for (const Node* node : erased) {
    if (computes(node->op())) heir.node().add_origins(node->origins());
  }
}

bool apply_rules(Graph& graph, const Rules& rules) { return drive(graph, rules, true); }

bool apply_rules_once(Graph& graph, const Rules& rules) { return drive(graph, rules, false); }

Value rebuild(const Node& original, Values operands, Dims dims, Attributes attributes) {
  const DType dtype = computes(original.op()) ? original.result().dtype() : operands.front().dtype();
  const Graph::OriginScope scope(original.graph(), original.origins());
  return original.graph()
      .add(original.op(), std::move(operands), std::move(attributes), {{dtype, std::move(dims)}})
      .result();
}

Value rebuild(const Node& original, Values operands, Dims dims) {
  return rebuild(original, std::move(operands), std::move(dims), original.attributes());
}

}  // namespace camshaft
