#include "ir/builder.h"
#include "ir/composites.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

struct Choice {
  Value weights;  ///< [experts, columns, depth]
  Value experts;
};

/// If each of the matrices is gathered from one table, perhaps to be transposed.
std::optional<Choice> choice_of(Value matrices) {
  const int rank = matrices.rank();
  Ints last_two_swapped = first_axes(rank);
  std::swap(last_two_swapped[rank - 2], last_two_swapped.back());
  const bool is_transposed = matrices.op() == Op::kTranspose && permutation_of(matrices) == last_two_swapped;
  Value gathered = is_transposed ? matrices.operand(0) : matrices;
  if (gathered.op() == Op::kReshape && gathered.operand(0).rank() > 2 &&
      gathered.operand(0).dim(-1) == gathered.dim(-1) && gathered.operand(0).dim(-2) == gathered.dim(-2)) {
    gathered = gathered.operand(0);
  }
  if (gathered.op() != Op::kGather || axis_of(gathered.node()) != 0 || gathered.node().operand_count() != 2)
    return std::nullopt;
  const Value table = gathered.operand(0);
  if (table.rank() != 3 || table.element_count().constant().value_or(0) == 0) return std::nullopt;
  // This gather wraps negative indices and reports bad ones, as the model's did.
  const Value experts = gather(iota(table.graph(), table.dim(0)), 0, {gathered.operand(1)});
  return Choice{is_transposed ? permuted(table, {0, 2, 1}) : table, experts};
}

/// matmul(x, gather(weights, experts))  ->  routed_matmul(x, weights, experts), with the operands in either order.
Outcome recover(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kMatmul || root.rank() < 3 || !is_float(root.dtype())) return Outcome::no_match();
  for (int side = 1; side >= 0; --side) {
    const Value x = root.operand(1 - side);
    const std::optional<Choice> choice = choice_of(root.operand(side));
    if (!choice) continue;
    const Dim matrices = choice->experts.element_count();
    const Value experts = broadcast(reshape(choice->experts, {matrices, 1}), {matrices, x.dim(-2)});
    const Dim rows = experts.element_count();
    const Value product = routed_matmul(reshape(x, {rows, x.dim(-1)}), choice->weights, reshape(experts, {rows}));
    const Value batched = reshape(product, {matrices, x.dim(-2), product.dim(1)});
    return rewriter.replace(root, reshaped(side == 1 ? batched : permuted(batched, {0, 2, 1}), root.dims()));
  }
  return Outcome::no_match();
}

}  // namespace

void recover_experts(Graph& graph) { apply_rules(graph, {{"routed_matmul", recover}}); }

}  // namespace camshaft
