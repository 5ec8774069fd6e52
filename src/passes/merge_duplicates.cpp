#include <unordered_set>

#include "base/hash.h"
#include "ir/purity.h"
#include "passes/passes.h"

namespace camshaft {
namespace {

struct WorkHash {
  size_t operator()(const Node* node) const {
    uint64_t hash = hash_combine(static_cast<uint64_t>(node->op()), node->attributes().hash());
    for (const Value operand : node->operands()) hash = hash_combine(hash, ValueHash()(operand));
    for (const Dim& dim : node->result_types().front().dims) hash = hash_combine(hash, dim.hash());
    return hash;
  }
};

struct SameWork {
  bool operator()(const Node* a, const Node* b) const {
    return a->op() == b->op() && a->operands() == b->operands() && a->result_types() == b->result_types() &&
           a->attributes() == b->attributes();
  }
};

bool merge_within(Graph& graph) {
  const std::vector<Node*> nodes = graph.ordered_nodes();
  std::unordered_set<Node*, WorkHash, SameWork> seen(nodes.size());
  bool merged = false;
  for (Node* node : nodes) {
    if (node->result_count() == 0 || !is_pure(node->op())) continue;
    const auto [first, is_new] = seen.insert(node);
    if (is_new) continue;
    if (computes(node->op())) (*first)->add_origins(node->origins());
    for (int i = 0; i < node->result_count(); ++i) graph.replace_uses(node->result(i), (*first)->result(i));
    merged = true;
  }
  if (merged) graph.remove_dead_nodes();
  return merged;
}

}  // namespace

bool merge_duplicates(Graph& graph) {
  bool merged = false;
  for_each_graph(graph, [&](Graph& each) { merged |= merge_within(each); });
  return merged;
}

}  // namespace camshaft
