#include <algorithm>

#include "backends/cpu/rewrites.h"

namespace camshaft::cpu {
namespace {

/// A shorter tensor is still in the nearest cache for the second pass, and may be part of the host's shape arithmetic.
constexpr int64_t kLeastElements = 4096;

bool reduces_all(const Node& node, Combiner combiner) {
  return node.op() == Op::kReduce && combiner_of(node) == combiner && node.result().element_count() == 1 &&
         node.result().dtype() == DType::kFloat32;
}

Outcome join(Rewriter& rewriter, Value root) {
  if (!reduces_all(root.node(), Combiner::kMin)) return Outcome::no_match();
  const Value x = root.operand(0);
  const auto maximum =
      std::ranges::find_if(x.uses(), [](const Use& use) { return reduces_all(*use.user, Combiner::kMax); });
  if (maximum == x.uses().end() || provably_le(x.element_count(), kLeastElements)) return Outcome::no_match();
  const Value largest = maximum->user->result();
  Node& both =
      rewriter.graph().add(Op::kMoments, {x}, {{"axes", root.node().attributes().ints("axes")}, {"epsilon", 0.0}},
                           {root.type(), largest.type()});
  both.add_origins(largest.node().origins());
  rewriter.graph().replace_uses(largest, both.result(1));
  return rewriter.replace(root, both.result(0));
}

}  // namespace

Rule join_extremes() { return {"join_extremes", join}; }

}  // namespace camshaft::cpu
