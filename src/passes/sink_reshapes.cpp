#include <algorithm>

#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

/// f(reshape(product), y)  ->  reshape(f(product, reshape(y)))
Outcome sink_reshape(Rewriter& rewriter, Value root) {
  if (!is_elementwise(root.op())) return Outcome::no_match();
  Values operands = root.node().operands();
  const auto lead =
      std::ranges::find_if(operands, [](Value x) { return x.op() == Op::kReshape && is_epilogue(x.operand(0)); });
  if (lead == operands.end()) return Outcome::no_match();
  if (std::ranges::any_of(operands,
                          [](Value x) { return x.op() != Op::kReshape && x.has_one_use() && is_epilogue(x); })) {
    return Outcome::declined("the map already follows another product");
  }
  const Dims dims = lead->operand(0).dims();
  for (Value& operand : operands) {
    operand = reshaped(operand, dims);
    if (operand.op() == Op::kReshape && operand.operand(0).op() == Op::kBroadcast) {
      return Outcome::declined("an operand does not broadcast in the product's shape");
    }
  }
  return rewriter.replace(root, reshaped(rebuild(root.node(), operands, dims), root.dims()));
}

}  // namespace

void sink_reshapes(Graph& graph) {
  apply_rules_once(graph, {{"simplify_rearrangement", simplify_rearrangement}, {"sink_reshape", sink_reshape}});
}

}  // namespace camshaft
