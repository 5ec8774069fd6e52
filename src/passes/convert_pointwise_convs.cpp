#include "base/dtypes.h"
#include "passes/passes.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

bool is_pointwise(const Node& conv) {
  const Window window = window_of(conv);
  const Ints ones(window.rank(), 1);
  const Dims zeros(window.rank(), 0);
  return window.size == ones && window.strides == ones && window.pads_before == zeros && window.pads_after == zeros &&
         conv.attributes().integer("groups") == 1 && !conv.attributes().flag("transposed");
}

Outcome convert(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || !is_float(root.dtype()) || !is_pointwise(root.node())) return Outcome::no_match();
  const Dim pixels = product(std::span(root.dims()).first(root.rank() - 1));
  const Dim depth = root.operand(0).dim(-1);
  const Values operands{reshaped(root.operand(0), {pixels, depth}), reshaped(root.operand(1), {root.dim(-1), depth})};
  const Node& matmul = rewriter.graph().add(Op::kMatmul, operands, {}, {{root.dtype(), {pixels, root.dim(-1)}}});
  return rewriter.replace(root, reshaped(matmul.result(), root.dims()));
}

}  // namespace

void convert_pointwise_convs(Graph& graph) { apply_rules_once(graph, {{"convert_pointwise_conv", convert}}); }

}  // namespace camshaft
