#include "passes/find_mask_spans.h"

#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/rewriter.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

/// So few keys make one tile, which leaves nothing to skip.
constexpr int64_t kMostKeysOfOneTile = 256;

}  // namespace

void find_mask_spans(Graph& graph) {
  ValueMap<Value> found;
  const auto rule = [&](Rewriter& rewriter, Value root) {
    const Node& node = root.node();
    if (!is_attention(root.op()) || node.operand_count() != 4) return Outcome::no_match();
    const Value bias = root.operand(3);
    const Value mask = unbroadcast(bias);
    if (provably_le(bias.dim(3), kMostKeysOfOneTile) || compute_type(bias.dtype()) != DType::kFloat32 ||
        !(node.attributes().real("scale") > 0)) {
      return Outcome::no_match();
    }
    if (mask.dim(1) != 1) return Outcome::declined("a bias for each head is too large to look through");
    if (!found.contains(bias))
      found.emplace(bias, mask_spans(broadcast(mask, {mask.dim(0), 1, mask.dim(2), bias.dim(3)})));
    Values operands = node.operands();
    operands.push_back(broadcast(found.at(bias), {bias.dim(0), bias.dim(1), bias.dim(2), 3}));
    return rewriter.replace(root, rebuild(node, operands, root.dims()));
  };
  apply_rules_once(graph, {{"find_mask_spans", rule}});
}

}  // namespace camshaft
