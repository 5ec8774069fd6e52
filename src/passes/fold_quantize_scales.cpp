#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "ir/quantization.h"
#include "ir/rewriter.h"
#include "passes/absorb_quantization.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

bool is_unquantized_product(Value x) {
  while (x.op() == Op::kMap || x.op() == Op::kReshape) x = x.operand(0);
  return is_product(x);
}

Value times(Value x, double factor) { return stored_as(x, DType::kFloat32) * factor; }

/// x * factor, if constants within `x` can take the factor so that it costs nothing. Otherwise null.
Value scaled_for_free(Value x, double factor, int depth = 6) {
  using enum ScalarFunction;
  if (x.op() == Op::kBroadcast && is_constant_expression(x)) return broadcast(times(x.operand(0), factor), x.dims());
  if (x.op() == Op::kDequantize && uniform_value(x.operand(1))) {
    return dequantize(x.operand(0), {times(unbroadcast(x.operand(1)), factor), x.operand(2)});
  }
  if (depth == 0 || !x.has_one_use()) return {};
  const auto scaled = [&](int operand) { return scaled_for_free(x.operand(operand), factor, depth - 1); };
  if (x.is_map(kMul)) {
    const Value right = scaled(1);
    return right ? x.operand(0) * right : Value();
  }
  if (!x.is_map(kAdd) && !x.is_map(kMax) && !x.is_map(kMin) && x.op() != Op::kReshape) return {};
  // Of two products that meet in a sum, one is stored, and should stay as narrow as it is.
  if (x.is_map(kAdd) && std::ranges::all_of(x.node().operands(), is_unquantized_product)) return {};
  const Value left = scaled(0);
  if (x.op() == Op::kReshape) return left ? reshape(left, x.dims()) : Value();
  const Value right = left ? scaled(1) : Value();
  return right ? map(function_of(x.node()), {left, right}) : Value();
}

Outcome fold(Rewriter& rewriter, Value root) {
  const std::optional<double> scale = root.op() == Op::kQuantize ? uniform_value(root.operand(1)) : std::nullopt;
  // Within these bounds, no constant that matters overflows or vanishes.
  if (!scale || *scale == 1 || !(*scale > 0x1p-40 && *scale < 0x1p40) || !follows_sum(root.operand(0))) {
    return Outcome::no_match();
  }
  const Value folded = scaled_for_free(root.operand(0), 1 / *scale);
  const Value steps = folded ? folded : times(root.operand(0), 1 / *scale);
  return rewriter.replace(root, quantize(steps, {scalar(root.graph(), DType::kFloat32, 1), root.operand(2)}));
}

}  // namespace

void fold_quantize_scales(Graph& graph) { apply_rules_once(graph, {{"fold_quantize_scale", fold}}); }

}  // namespace camshaft
