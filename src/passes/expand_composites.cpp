#include "ir/composites.h"
#include "ir/rewriter.h"
#include "passes/pipeline.h"

namespace camshaft {
namespace {

/// Returns the nodes of the definition, some of which may be composites themselves.
std::vector<Node*> expand(Node& composite) {
  const Graph::OriginScope scope(composite.graph(), composite.origins());
  const int first_new_id = composite.graph().id_limit();
  const Values definition = expand_composite(composite, composite.operands());
  for (int i = 0; i < composite.result_count(); ++i) composite.graph().replace_uses(composite.result(i), definition[i]);
  return composite.graph().nodes_since(first_new_id);
}

}  // namespace

void expand_composites(Graph& graph, const std::function<bool(const Node&)>& is_claimed) {
  for_each_graph(graph, [&](Graph& each) {
    std::vector<Node*> nodes = each.ordered_nodes();
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!is_composite(nodes[i]->op()) || is_claimed(*nodes[i])) continue;
      const std::vector<Node*> definition = expand(*nodes[i]);
      nodes.insert(nodes.end(), definition.begin(), definition.end());
    }
    each.remove_dead_nodes();
  });
}

}  // namespace camshaft
