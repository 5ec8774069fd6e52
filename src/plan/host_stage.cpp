#include "plan/host_stage.h"

#include <algorithm>

#include "calls/custom_operators.h"
#include "ir/clone.h"
#include "plan/kernel_group.h"

namespace camshaft {
namespace {

/// Up to here, the interpreter takes about as long as a wait for the device would.
constexpr int64_t kMaxHostElements = 1024;

bool is_small(Value value) {
  int64_t count = 1;
  for (const Dim& dim : value.dims()) {
    const int64_t most = dim.bounds().max;
    if (most > kMaxHostElements) return false;
    count *= std::max<int64_t>(most, 0);
    if (count > kMaxHostElements) return false;
  }
  return true;
}

bool is_cheap_on_host(const Node& node) {
  const Op op = node.op();
  if (op == Op::kParameter || op == Op::kConstant || is_beyond_back_ends(node)) return false;
  const bool is_simple =
      is_elemental(node) || op == Op::kReduce || op == Op::kPrefix || op == Op::kSort || op == Op::kScatter;
  return is_simple && std::ranges::all_of(node.results(), is_small);
}

class HostStager {
 public:
  /// `loop` is the node whose body `graph` is, or null.
  HostStager(Graph& graph, const Node* loop, NodeSet& staged)
      : graph_(graph), loop_(loop), staged_(staged), order_(graph.ordered_nodes()) {}

  /// Returns the parameters that the host reads.
  NodeSet run() && {
    for (Node* node : order_) {
      if (is_cheap_on_host(*node) && std::ranges::all_of(node->operands(), [&](Value x) { return is_at_hand(x); })) {
        computable_.insert(node);
      }
      want_operands(*node);
    }
    if (loop_ != nullptr) want_result(0);
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
    if (!needed_.empty()) copy_needed_nodes();
    return std::move(host_parameters_);
  }

 private:
  bool is_at_hand(Value value) const {
    if (value.op() == Op::kConstant || computable_.contains(&value.node())) return true;
    return (value.op() == Op::kParameter || is_beyond_back_ends(value.node())) && is_small(value);
  }

  void want(Node& user, int operand) {
    wanted_operands_.push_back({&user, operand});
    pending_.push_back(user.operand(operand));
  }

  void want_result(int position) {
    wanted_results_.push_back(position);
    pending_.push_back(graph_.results()[position]);
  }

  void want_operands(Node& node) {
    if (!is_beyond_back_ends(node) || has_device_kernel(node)) return;
    const bool is_loop = node.op() == Op::kLoop;
    const int own_operands = node.regions().empty() ? node.operand_count() : is_loop ? 2 : 1;
    for (int position = 0; position < own_operands; ++position) want(node, position);
    for (const auto& region : node.regions()) {
      const NodeSet read = HostStager(*region, is_loop ? &node : nullptr, staged_).run();
      // Parameter i of a branch is operand i + 1. So is that of a loop's body, whose first is the iteration.
      const Values& parameters = region->parameters();
      for (int position = is_loop ? 1 : 0; position < std::ssize(parameters); ++position) {
        if (read.contains(&parameters[position].node())) want(node, position + 1);
      }
    }
  }

  void follow(Value value) {
    const Node& node = value.node();
    if (computable_.contains(&node) && needed_.insert(&node).second) {
      pending_.insert(pending_.end(), node.operands().begin(), node.operands().end());
    }
    if (node.op() != Op::kParameter || !host_parameters_.insert(&node).second || loop_ == nullptr) return;
    // A counter that the host reads is best advanced there too.
    const auto position = std::ranges::find(graph_.parameters(), value) - graph_.parameters().begin();
    if (position >= 1 && position <= loop_->attributes().integer("carried_count")) {
      want_result(static_cast<int>(position));
    }
  }

  Value host_copy_of(Value value) const {
    const auto found = copies_.find(&value.node());
    return found == copies_.end() ? value : found->second->result(value.index());
  }

  void copy_needed_nodes() {
    for (const Node* node : order_) {
      if (!needed_.contains(node)) continue;
      Values operands;
      for (const Value operand : node->operands()) operands.push_back(host_copy_of(operand));
      Node& copy = clone_node(*node, graph_, std::move(operands));
      copies_.emplace(node, &copy);
      staged_.insert(&copy);
    }
    for (const auto [user, operand] : wanted_operands_) {
      user->set_operand(operand, host_copy_of(user->operand(operand)));
    }
    Values results = graph_.results();
    for (const int position : wanted_results_) results[position] = host_copy_of(results[position]);
    graph_.set_results(std::move(results));
    graph_.remove_dead_nodes();
  }

  Graph& graph_;
  const Node* loop_;
  NodeSet& staged_;
  std::vector<Node*> order_;
  NodeSet computable_;
  NodeSet needed_;
  NodeSet host_parameters_;
  Values pending_;
  std::vector<Use> wanted_operands_;
  std::vector<int> wanted_results_;
  std::unordered_map<const Node*, Node*> copies_;
};

}  // namespace

bool is_beyond_back_ends(const Node& node) {
  switch (node.op()) {
    case Op::kParameter:
    case Op::kConstant: return false;
    case Op::kIf:
    case Op::kLoop:
    case Op::kReadDim:
    case Op::kCall:
    case Op::kRandomKey: return true;
    default:
      return std::ranges::any_of(node.operands(), [](Value x) { return x.dtype() == DType::kString; }) ||
             std::ranges::any_of(node.result_types(), [](const Type& type) { return type.dtype == DType::kString; });
  }
}

NodeSet stage_host_arithmetic(Graph& graph) {
  NodeSet staged;
  HostStager(graph, nullptr, staged).run();
  return staged;
}

}  // namespace camshaft
