#include <algorithm>

#include "passes/passes.h"
#include "passes/per_channel.h"
#include "passes/quantized_weights.h"

namespace camshaft {
namespace {

/// Each sibling's columns must begin at a 16-byte boundary for the next kernel to read them in place.
constexpr int64_t kColumnAlignment = 8;

/// The matmul with its bias, if it has one.
Value biased_result_of(Value matmul) {
  const Node& user = *matmul.uses().front().user;
  return matmul.has_one_use() && user.op() == Op::kMap && adds_bias(user.result()) ? user.result() : matmul;
}

/// Whether the product's own kernel would do all that is done with `value`, or write it straight to a result. After a
/// merge, either would take a kernel of its own.
bool finishes_in_epilogue(Value value) {
  while (value.has_one_use() && value.uses().front().user->op() == Op::kReshape) {
    value = value.uses().front().user->result();
  }
  return std::ranges::all_of(
      value.uses(), [](const Use& use) { return is_elementwise(use.user->op()) || use.user->op() == Op::kReturn; });
}

bool can_merge(const Node& node) {
  if (node.op() != Op::kMatmul) return false;
  const Value matmul = node.result();
  return matmul.rank() == 2 && is_float(matmul.dtype()) &&
         (matmul.operand(1).op() == Op::kConstant || is_quantized_weights(matmul.operand(1))) &&
         matmul.operand(0).op() != Op::kConstant && provably_multiple_of(matmul.dim(1), kColumnAlignment) &&
         !finishes_in_epilogue(biased_result_of(matmul));
}

Value bias_of(Value matmul) {
  const Value result = biased_result_of(matmul);
  if (result == matmul) return full(matmul.graph(), {compute_type(matmul.dtype()), {matmul.dim(1)}}, 0);
  return channel_vector(result.operand(1));
}

Outcome merge_siblings(Rewriter& rewriter, Value root) {
  if (!can_merge(root.node())) return Outcome::no_match();
  Values siblings;
  for (const Use& use : root.operand(0).uses()) {
    if (!can_merge(*use.user) || !can_join_rows(root.operand(1), use.user->operand(1))) continue;
    if (use.user->result().dtype() == root.dtype()) siblings.push_back(use.user->result());
  }
  if (siblings.size() < 2) return Outcome::no_match();
  std::ranges::sort(siblings, {}, [](Value sibling) { return sibling.node().id(); });

  Values weights;
  Values biases;
  for (const Value sibling : siblings) {
    weights.push_back(sibling.operand(1));
    biases.push_back(bias_of(sibling));
  }
  const Value all_weights = joined_rows(weights);
  const Value product = rebuild(root.node(), {root.operand(0), all_weights}, {root.dim(0), all_weights.dim(0)});
  const Value merged = product + concat(biases, 0);
  merged.node().set_dtype(0, root.dtype());

  Outcome outcome = Outcome::no_match();
  Dim first_column = 0;
  for (const Value sibling : siblings) {
    const Dim columns = sibling.dim(1);
    product.node().add_origins(sibling.node().origins());
    outcome = rewriter.replace(biased_result_of(sibling), slice_axis(merged, 1, first_column, columns));
    first_column += columns;
  }
  return outcome;
}

}  // namespace

void merge_sibling_matmuls(Graph& graph) { apply_rules_once(graph, {{"merge_sibling_matmuls", merge_siblings}}); }

}  // namespace camshaft
