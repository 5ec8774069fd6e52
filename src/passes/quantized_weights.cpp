#include "passes/quantized_weights.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/quantization.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

/// move(dequantize(levels))  ->  dequantize(move(levels))
Outcome move_levels(Rewriter& rewriter, Value root) {
  if (!is_rearrangement(root) && root.op() != Op::kSlice) return Outcome::no_match();
  const Value weights = root.operand(0);
  if (weights.op() != Op::kDequantize || !is_quantized_weights(weights) || !symbols_used_by(root.node()).empty()) {
    return Outcome::no_match();
  }
  Values operands;
  for (const Value operand : weights.node().operands()) {
    operands.push_back(rebuild(root.node(), {operand}, root.dims()));
    if (root.op() == Op::kReshape && operand.op() == Op::kBroadcast &&
        reshaped(operand, root.dims()).op() == Op::kReshape) {
      return Outcome::declined("an axis would mix channels whose scales differ");
    }
  }
  return rewriter.replace(root, rebuild(weights.node(), operands, root.dims()));
}

/// Only the rows of an embedding that are looked up get decoded.
Outcome gather_blocks(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kGather || root.node().operand_count() != 2 || axis_of(root.node()) != 0 ||
      root.operand(0).op() != Op::kDequantizeBlocks) {
    return Outcome::no_match();
  }
  const Value table = root.operand(0);
  const Value rows = reshaped(root.operand(1), {root.operand(1).element_count()});
  Values operands;
  for (const Value operand : table.node().operands()) operands.push_back(gather(operand, 0, {rows}));
  return rewriter.replace(root, reshaped(rebuild(table.node(), operands, {rows.dim(0), table.dim(1)}), root.dims()));
}

/// Whether a scale or zero point is the same along each row of its matrix.
bool is_per_row(Value parameter) { return unbroadcast(parameter).dim(1) == 1; }

}  // namespace

bool is_quantized_weights(Value value) {
  return (value.op() == Op::kDequantize || value.op() == Op::kDequantizeBlocks) &&
         value.operand(0).op() == Op::kConstant && std::ranges::all_of(value.node().operands(), is_constant);
}

bool can_join_rows(Value a, Value b) {
  if (a.op() != b.op() || a.op() == Op::kConstant) return a.op() == b.op();
  if (!is_quantized_weights(a) || !is_quantized_weights(b) || a.node().attributes() != b.node().attributes()) {
    return false;
  }
  if (a.op() == Op::kDequantize &&
      !std::ranges::all_of(Values{a.operand(1), a.operand(2), b.operand(1), b.operand(2)}, is_per_row)) {
    return false;
  }
  return std::ranges::equal(a.node().operands(), b.node().operands(), [](Value x, Value y) {
    return x.dtype() == y.dtype() && std::ranges::equal(std::span(x.dims()).subspan(1), std::span(y.dims()).subspan(1));
  });
}

Value joined_rows(const Values& matrices) {
  const Value first = matrices.front();
  if (first.op() == Op::kConstant) return concat(matrices, 0);
  Values operands;
  for (int position = 0; position < first.node().operand_count(); ++position) {
    const bool is_parameter = first.op() == Op::kDequantize && position > 0;
    Values parts;
    for (const Value matrix : matrices) {
      const Value part = matrix.operand(position);
      parts.push_back(is_parameter ? expanded(unbroadcast(part), {part.dim(0), 1}) : part);
    }
    const Value joined = concat(parts, 0);
    operands.push_back(is_parameter ? expanded(joined, operands.front().dims()) : joined);
  }
  return rebuild(first.node(), operands, {operands.front().dim(0), first.dim(1)});
}

Rules simplify_quantized_weights() { return {{"move_levels", move_levels}, {"gather_blocks", gather_blocks}}; }

}  // namespace camshaft
