#include "ir/clone.h"

namespace camshaft {
namespace {

Dims rewritten(Dims dims, const DimRewrite& rewrite) {
  for (Dim& dim : dims) {
    if (rewrite && !dim.is_constant()) dim = rewrite(dim);
  }
  return dims;
}

Type rewritten(const Type& type, const DimRewrite& rewrite) { return {type.dtype, rewritten(type.dims, rewrite)}; }

/// A region may never run, so a guard of its own that is now known to fail must wait for it to.
Dim deferred_failure() {
  return dim_of(
      std::make_shared<const Atom>(Atom{.kind = Atom::Kind::kAtLeastZero, .operands = {-1}, .range = {0, 1}}));
}

enum class Copy : uint8_t { kWhole, kRegion, kBehindSameBoundary };

std::unique_ptr<Graph> copy_graph(const Graph& graph, std::span<const Guard> guards, const DimRewrite& rewrite,
                                  Copy kind) {
  const DimRewrite at_boundary = kind == Copy::kBehindSameBoundary ? DimRewrite() : rewrite;
  auto copy = std::make_unique<Graph>();
  for (const Guard& guard : guards) {
    const Dim condition = at_boundary ? at_boundary(guard.condition) : guard.condition;
    copy->add_guard(
        {kind == Copy::kRegion && condition == 0 ? deferred_failure() : condition, guard.problem, guard.origin});
  }
  std::vector<Values> copies(graph.id_limit());
  for (const Value parameter : graph.parameters()) {
    const Value given = copy->add_parameter(rewritten(parameter.type(), at_boundary));
    const Type type = rewritten(parameter.type(), rewrite);
    copies[parameter.node().id()] = {type.dims == given.dims() ? given
                                                               : copy->add(Op::kReshape, {given}, {}, {type}).result()};
  }
  const auto copies_of = [&](const Values& values) {
    Values found;
    for (const Value value : values) found.push_back(copies[value.node().id()][value.index()]);
    return found;
  };
  for (const Node* node : graph.ordered_nodes()) {
    if (node->op() != Op::kParameter)
      copies[node->id()] = clone_node(*node, *copy, copies_of(node->operands()), rewrite).results();
  }
  copy->set_results(copies_of(graph.results()));
  return copy;
}

}  // namespace

Node& clone_node(const Node& node, Graph& into, Values operands, const DimRewrite& rewrite) {
  Attributes attributes = node.attributes();
  for (const auto& [name, value] : node.attributes()) {
    if (const Dims* dims = std::get_if<Dims>(&value)) attributes.set(name, rewritten(*dims, rewrite));
  }
  Types types;
  for (const Type& type : node.result_types()) types.push_back(rewritten(type, rewrite));
  Regions regions;
  for (const auto& region : node.regions())
    regions.push_back(copy_graph(*region, region->guards(), rewrite, Copy::kRegion));
  Node& copy = into.add(node.op(), std::move(operands), std::move(attributes), std::move(types), std::move(regions));
  copy.add_origins(node.origins());
  return copy;
}

std::unique_ptr<Graph> clone_graph(const Graph& graph, const DimRewrite& rewrite) {
  return copy_graph(graph, graph.guards(), rewrite, Copy::kWhole);
}

std::unique_ptr<Graph> clone_with_equal_dims(const Graph& graph, std::span<const Guard> guards,
                                             const DimRewrite& rewrite) {
  return copy_graph(graph, guards, rewrite, Copy::kBehindSameBoundary);
}

}  // namespace camshaft
