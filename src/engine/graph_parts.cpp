#include "engine/graph_parts.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/clone.h"

namespace camshaft {
namespace {

// Costs are about nanoseconds on two cores.
constexpr double kBudget = 2e9;
constexpr double kUnaffordable = 1e30;
constexpr double kPlanningCost = 1e5;
constexpr double kElementCost = 1;
constexpr double kMultiplyAddCost = 1.0 / 32;
/// To generate an input's element, pack a weight, or sort a number.
constexpr double kSlowElementCost = 12;
/// Bounds the memory.
constexpr double kMostElements = 1 << 26;

class Costs {
 public:
  explicit Costs(const Bindings& bindings) : bindings_(bindings) {}

  double of(const Node& node) const {
    if (node.op() == Op::kConstant || node.op() == Op::kReshape) return 0;
    double elements = 0;
    for (const Type& type : node.result_types()) elements += most(type.dims);
    if (elements > kMostElements) return kUnaffordable;
    return node.op() == Op::kBroadcast ? 0 : elements * kElementCost + work_of(node, elements);
  }

 private:
  /// Sizes that depend on data count as the largest that they can be.
  double most(std::span<const Dim> dims) const {
    double count = 1;
    for (const Dim& dim : dims) count *= std::max(0.0, static_cast<double>(bindings_.apply_to(dim).bounds().max));
    return count;
  }

  double work_of(const Node& node, double elements) const {
    const auto dims_of = [&](int operand) { return std::span(node.operand(operand).dims()); };
    switch (node.op()) {
      case Op::kMatmul:
      case Op::kIntegerMatmul: return product_cost(node, elements * most(dims_of(1).last(1)));
      case Op::kConv:
      case Op::kPlanarConv:
      case Op::kIntegerConv: {
        const bool is_transposed = node.attributes().flag("transposed");
        return product_cost(node, (is_transposed ? most(dims_of(0)) : elements) * most(dims_of(1).subspan(1)));
      }
      case Op::kRoutedMatmul:
      case Op::kNormedMatmul: return elements * most(dims_of(1).last(1)) * kMultiplyAddCost;
      case Op::kAttention:
      case Op::kCappedAttention: {
        const double scores = most(dims_of(0).first(3)) * most(dims_of(1).subspan(1, 1));
        return scores * (kElementCost + (most(dims_of(0).last(1)) + most(dims_of(2).last(1))) * kMultiplyAddCost);
      }
      case Op::kRecurrent: return most(dims_of(1)) * (kElementCost + most(dims_of(0).last(1)) * kMultiplyAddCost);
      // The interpreter takes a few products, each up to this deep.
      case Op::kFourier: return most(dims_of(0)) * 2048 * kElementCost;
      case Op::kInverse: return elements * most(dims_of(0).last(1)) * 16 * kElementCost;
      case Op::kSample: return elements * most(dims_of(2).last(1)) * most(dims_of(4).last(1)) * kElementCost;
      case Op::kPool: return elements * static_cast<double>(element_count(window_of(node).size)) * kElementCost;
      case Op::kReduce: return most(dims_of(0)) * kElementCost;
      case Op::kScatter: return most(dims_of(1)) * kSlowElementCost;
      case Op::kSort: return most(dims_of(0)) * kSlowElementCost;
      case Op::kNms: return elements * most(dims_of(1).last(1)) * kElementCost;
      case Op::kIf: return region_cost(*node.regions()[0]) + region_cost(*node.regions()[1]);
      case Op::kLoop: {
        const std::optional<Dims> trips = known_contents(node.operand(0));
        return trips ? region_cost(*node.regions()[0], most(*trips)) : kUnaffordable;
      }
      case Op::kCall: return kUnaffordable;
      default: return 0;
    }
  }

  double product_cost(const Node& node, double multiply_adds) const {
    const bool is_vectorized = compute_type(node.result().dtype()) == DType::kFloat32;
    return multiply_adds * (is_vectorized ? kMultiplyAddCost : kElementCost) +
           most(node.operand(1).dims()) * (node.operand(1).op() == Op::kConstant ? kSlowElementCost : kElementCost);
  }

  double region_cost(const Graph& region, double trips = 1) const {
    constexpr double kDispatchCost = 1e3;
    double cost = 0;
    for (const Node* node : region.ordered_nodes()) {
      if (node->op() != Op::kParameter) cost += kPlanningCost + (kDispatchCost + of(*node)) * std::max(trips, 1.0);
    }
    return cost;
  }

  const Bindings& bindings_;
};

bool are_defined_within(const Graph& graph, const Dims& symbols, const std::unordered_set<const Node*>& nodes) {
  return std::ranges::all_of(symbols, [&](const Dim& symbol) {
    return graph.definer_of(symbol) == nullptr || nodes.contains(graph.definer_of(symbol));
  });
}

}  // namespace

std::vector<const Node*> affordable_part(const Graph& graph, const Bindings& bindings) {
  const Costs costs(bindings);
  double left = kBudget;
  for (const Value parameter : graph.parameters()) left -= costs.of(parameter.node()) * kSlowElementCost;
  std::vector<const Node*> part;
  if (left < 0) return part;
  std::unordered_set<const Node*> taken;
  for (const Node* node : graph.ordered_nodes()) {
    if (node->op() != Op::kParameter) {
      if (!std::ranges::all_of(node->operands(), [&](Value x) { return taken.contains(&x.node()); }) ||
          !are_defined_within(graph, symbols_used_by(*node), taken)) {
        continue;
      }
      const double cost = node->op() == Op::kConstant ? 0 : kPlanningCost + costs.of(*node);
      if (!(cost <= left)) continue;
      left -= cost;
    }
    part.push_back(node);
    taken.insert(node);
  }
  return part;
}

ValueMap<Value> clone_part(const Graph& graph, const std::vector<const Node*>& nodes, Graph& into) {
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  for (const Guard& guard : graph.guards()) {
    Dims symbols;
    collect_symbols(guard.condition, symbols);
    if (are_defined_within(graph, symbols, members)) into.add_guard(guard);
  }
  ValueMap<Value> copies;
  for (const Value parameter : graph.parameters()) copies[parameter] = into.add_parameter(parameter.type());
  for (const Node* node : nodes) {
    if (node->op() == Op::kParameter) continue;
    Values operands;
    for (const Value operand : node->operands()) operands.push_back(copies.at(operand));
    const Node& twin = clone_node(*node, into, std::move(operands));
    for (const Value result : node->results()) copies[result] = twin.result(result.index());
  }
  return copies;
}

}  // namespace camshaft
