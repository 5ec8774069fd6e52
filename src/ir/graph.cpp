#include "ir/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "base/work.h"

namespace camshaft {
namespace {

void collect_symbols(const Dims& dims, Dims& symbols) {
  for (const Dim& dim : dims) collect_symbols(dim, symbols);
}

void remove_all(Dims& symbols, std::span<const Dim> unwanted) {
  std::erase_if(symbols, [&](const Dim& symbol) {
    return std::find(unwanted.begin(), unwanted.end(), symbol) != unwanted.end();
  });
}

/// Includes the symbols in the region's parameters, since only the graphs around it know whether they bind those.
void collect_free_symbols(const Graph& region, Dims& symbols) {
  Dims inner;
  for (const Guard& guard : region.guards()) collect_symbols(guard.condition, inner);
  for (const Node* node : region.all_nodes()) collect_symbols(symbols_used_by(*node), inner);
  std::erase_if(inner, [&](const Dim& symbol) { return region.definer_of(symbol) != nullptr; });
  collect_symbols(inner, symbols);
}

void check_limits(int64_t node_count, const Types& new_types) {
  if (node_count > kMaxPrimitives) {
    abandon_work(Error(fmt::format("the model needs over {} primitive operations, the limit", kMaxPrimitives),
                       "write the repeated part as one Loop, or split the model"));
  }
  for (const Type& type : new_types) {
    if (type.rank() > kMaxPrimitiveRank) fail_on_rank("a tensor", type.rank());
  }
}

}  // namespace

bool Value::is_map(ScalarFunction function) const { return op() == Op::kMap && function_of(*node_) == function; }

const Dim& Value::dim(int axis) const {
  check(axis >= -rank() && axis < rank(), "the axis is within the value's rank");
  return dims()[axis < 0 ? axis + rank() : axis];
}

Node::~Node() = default;

Value Node::operand(int position) const {
  check(position >= 0 && position < operand_count(), "the node has that operand");
  return operands_[position];
}

Value Node::result(int index) const {
  check(index >= 0 && index < result_count(), "the node has that result");
  return {const_cast<Node*>(this), index};
}

Values Node::results() const {
  Values values;
  for (int index = 0; index < result_count(); ++index) values.push_back(result(index));
  return values;
}

std::span<const Dim> Node::defined_symbols() const {
  const Dims* symbols = std::get_if<Dims>(attributes_.find("defines"));
  return symbols != nullptr ? *symbols : std::span<const Dim>();
}

void Node::add_origins(const Origins& origins) {
  constexpr size_t kMostOrigins = 64;  // Keeps long chains of rewrites linear.
  for (const OriginRef& origin : origins) {
    if (origins_.size() == kMostOrigins) return;
    if (origin && std::find(origins_.begin(), origins_.end(), origin) == origins_.end()) origins_.push_back(origin);
  }
}

void Node::link(int position) {
  const Value value = operands_[position];
  check(value && &value.graph() == graph_ && !value.node().erased_, "an operand is a live value of the same graph");
  std::vector<Use>& uses = value.node().uses_[value.index()];
  use_positions_[position] = static_cast<int>(uses.size());
  uses.push_back({this, position});
}

void Node::unlink(int position) {
  std::vector<Use>& uses = operands_[position].node().uses_[operands_[position].index()];
  const Use last = uses.back();
  uses[use_positions_[position]] = last;
  last.user->use_positions_[last.operand] = use_positions_[position];
  uses.pop_back();
}

void Node::set_operand(int position, Value value) {
  unlink(position);
  operands_[position] = value;
  link(position);
}

void Node::set_dtype(int index, DType dtype) { result_types_.at(index).dtype = dtype; }

Graph::Graph() { return_ = &add(Op::kReturn, {}, {}, {}); }
Graph::~Graph() = default;

Value Graph::add_parameter(Type type) {
  return parameters_.emplace_back(add(Op::kParameter, {}, {}, {std::move(type)}).result());
}

void Graph::set_results(Values results) {
  for (int position = 0; position < return_->operand_count(); ++position) return_->unlink(position);
  return_->operands_ = std::move(results);
  return_->use_positions_.resize(return_->operands_.size());
  for (int position = 0; position < return_->operand_count(); ++position) return_->link(position);
}

Node& Graph::add(Op op, Values operands, Attributes attributes, Types result_types, Regions regions) {
  for (const Value operand : operands) {
    check(operand && &operand.graph() == this && !operand.node().erased_,
          "an operand is a live value of the same graph");
  }
  check_limits(std::ssize(nodes_), result_types);
  count_work(kStepsPerNode);
  Node& node = *nodes_.emplace_back(new Node);
  node.graph_ = this;
  node.op_ = op;
  node.id_ = next_id_++;
  node.operands_ = std::move(operands);
  node.use_positions_.resize(node.operands_.size());
  node.attributes_ = std::move(attributes);
  node.result_types_ = std::move(result_types);
  node.uses_.resize(node.result_types_.size());
  node.regions_ = std::move(regions);
  node.origins_ = origins_;
  for (int position = 0; position < node.operand_count(); ++position) node.link(position);
  for (const Dim& symbol : node.defined_symbols()) definers_[symbol] = &node;
  return node;
}

Node* Graph::definer_of(const Dim& symbol) const {
  const auto found = definers_.find(symbol);
  return found == definers_.end() ? nullptr : found->second;
}

void Graph::append_definers(const Dims& symbols, std::vector<Node*>& nodes) const {
  for (const Dim& symbol : symbols) {
    if (Node* definer = definer_of(symbol)) nodes.push_back(definer);
  }
}

std::vector<Node*> Graph::ordered_nodes() const {
  enum class Mark : uint8_t { kUnseen, kOpen, kDone };
  std::vector<Mark> marks(next_id_, Mark::kUnseen);
  std::vector<Node*> order;
  order.reserve(nodes_.size());

  // The stack is explored from its end, so everything is pushed in reverse.
  std::vector<Node*> stack;
  if (!definers_.empty()) {
    for (const Guard& guard : guards_) {
      Dims symbols;
      collect_symbols(guard.condition, symbols);
      append_definers(symbols, stack);
    }
    std::reverse(stack.begin(), stack.end());
  }
  const auto push = [&](const Values& values) {
    for (auto value = values.rbegin(); value != values.rend(); ++value) stack.push_back(&value->node());
  };
  push(results());
  push(parameters_);
  while (!stack.empty()) {
    Node* node = stack.back();
    Mark& mark = marks[node->id_];
    if (mark == Mark::kUnseen) {
      mark = Mark::kOpen;
      const size_t first = stack.size();
      if (!definers_.empty()) append_definers(symbols_used_by(*node), stack);
      push(node->operands_);
      for (size_t i = first; i < stack.size(); ++i)
        check(marks[stack[i]->id_] != Mark::kOpen, "the graph has no cycle");
      continue;
    }
    if (mark == Mark::kOpen) order.push_back(node);
    mark = Mark::kDone;
    stack.pop_back();
  }
  return order;
}

std::vector<Node*> Graph::all_nodes() const { return nodes_since(0); }

std::vector<Node*> Graph::nodes_since(int first_id) const {
  std::vector<Node*> nodes;
  const auto is_older = [&](const auto& node) { return node->id_ < first_id; };
  for (auto node = std::partition_point(nodes_.begin(), nodes_.end(), is_older); node != nodes_.end(); ++node) {
    if (!(*node)->erased_ && node->get() != return_) nodes.push_back(node->get());
  }
  return nodes;
}

void Graph::replace_uses(Value old_value, Value new_value) {
  if (old_value == new_value) return;
  while (!old_value.uses().empty()) {
    const Use use = old_value.uses().back();
    use.user->set_operand(use.operand, new_value);
  }
}

void Graph::erase(Node& node) {
  for (int position = 0; position < node.operand_count(); ++position) node.unlink(position);
  for (const Dim& symbol : node.defined_symbols()) {
    if (definer_of(symbol) == &node) definers_.erase(symbol);
  }
  node.operands_.clear();
  node.attributes_ = {};
  node.regions_.clear();
  node.erased_ = true;
}

std::vector<Node*> Graph::erase_if_unused(Node& node) {
  std::vector<Node*> erased;
  std::vector<Node*> candidates{&node};
  while (!candidates.empty()) {
    Node& next = *candidates.back();
    candidates.pop_back();
    const auto still_defines = [&](const Dim& symbol) { return definer_of(symbol) == &next; };
    const auto symbols = next.defined_symbols();
    if (next.erased_ || next.op_ == Op::kParameter || next.op_ == Op::kReturn ||
        std::any_of(symbols.begin(), symbols.end(), still_defines) ||
        std::any_of(next.uses_.begin(), next.uses_.end(), [](const auto& uses) { return !uses.empty(); })) {
      continue;
    }
    for (const Value operand : next.operands_) candidates.push_back(&operand.node());
    erase(next);
    erased.push_back(&next);
  }
  return erased;
}

void Graph::remove_dead_nodes() {
  std::vector<bool> is_live(next_id_);
  is_live[return_->id_] = true;
  for (const Node* node : ordered_nodes()) is_live[node->id_] = true;
  for (const auto& node : nodes_) {
    if (!is_live[node->id_] && !node->erased_) erase(*node);
  }
  std::erase_if(nodes_, [](const auto& node) { return node->erased_; });
}

void Graph::require(const Dim& condition, const Problem& problem) {
  if (!provably(condition)) add_guard({condition, problem, current_origin()});
}

void Graph::fail(const Problem& problem) const { throw Error(diagnose(current_origin(), problem)); }

void Graph::add_guard(Guard guard) {
  if (guard.condition.is_constant()) return enforce(guard, {});
  if (guarded_conditions_.insert(guard.condition).second) guards_.push_back(std::move(guard));
}

Graph::OriginScope::OriginScope(Graph& graph, Origins origins)
    : graph_(graph), outer_(std::exchange(graph.origins_, std::move(origins))) {}

Graph::OriginScope::~OriginScope() { graph_.origins_ = std::move(outer_); }

Dims symbols_used_by(const Node& node) {
  Dims symbols;
  for (const Type& type : node.result_types()) collect_symbols(type.dims, symbols);
  for (const Value operand : node.operands()) collect_symbols(operand.dims(), symbols);
  for (const auto& [name, value] : node.attributes()) {
    if (const Dims* dims = std::get_if<Dims>(&value)) collect_symbols(*dims, symbols);
  }
  for (const auto& region : node.regions()) collect_free_symbols(*region, symbols);
  if (node.op() == Op::kLoop && !node.regions().empty()) {
    // A carried extent that differs from its first value is one that each iteration binds.
    const Values& parameters = node.regions().front()->parameters();
    for (int position = 1; position < std::ssize(parameters) && position + 1 < node.operand_count(); ++position) {
      const Dims& inner = parameters[position].dims();
      const Dims& outer = node.operand(position + 1).dims();
      for (size_t axis = 0; axis < inner.size() && axis < outer.size(); ++axis) {
        if (inner[axis] != outer[axis]) remove_all(symbols, {&inner[axis], 1});
      }
    }
  }
  remove_all(symbols, node.defined_symbols());
  return symbols;
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  for (const Node* node : graph.all_nodes()) {
    for (const auto& region : node->regions()) for_each_graph(*region, visit);
  }
  visit(graph);
}

}  // namespace camshaft
