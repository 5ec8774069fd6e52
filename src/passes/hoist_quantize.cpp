#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/quantization.h"
#include "passes/absorb_quantization.h"
#include "passes/pipeline.h"
#include "passes/queries.h"
#include "passes/value_ranges.h"

namespace camshaft {
namespace {

/// A quantization with one known scale and zero point for the whole tensor. It keeps the order of the numbers.
struct PerTensor {
  double scale;
  double zero_point;
  DType dtype;

  bool operator==(const PerTensor&) const = default;

  static std::optional<PerTensor> of(Value value) {
    if (value.op() != Op::kQuantize && value.op() != Op::kDequantize) return std::nullopt;
    const std::optional<double> scale = uniform_value(value.operand(1));
    const std::optional<double> zero_point = uniform_zero_point(value.operand(2));
    // Beyond these, a level times the scale could overflow or lose bits.
    if (!scale || !zero_point || !(*scale > 0x1p-100 && *scale < 0x1p100)) return std::nullopt;
    return PerTensor{*scale, *zero_point, value.operand(2).dtype()};
  }
  Value quantize(Value x) const {
    Graph& graph = x.graph();
    return camshaft::quantize(x, {scalar(graph, DType::kFloat32, scale), scalar(graph, dtype, zero_point)});
  }
};

bool is_max_pool(Value value) { return value.op() == Op::kPool && combiner_of(value.node()) == Combiner::kMax; }

/// How many of the node's first operands its result picks its elements from.
size_t picked_operand_count(Value value) { return is_max_pool(value) ? 1 : data_operands(value.node()).size(); }

/// The node that makes `value`, on bytes.
Value on_bytes(Value value, const std::function<Value(Value)>& bytes_of) {
  Values operands = value.node().operands();
  for (Value& operand : std::span(operands).first(picked_operand_count(value))) operand = bytes_of(operand);
  const Graph::OriginScope scope(value.graph(), value.node().origins());
  return value.graph()
      .add(value.op(), operands, value.node().attributes(), {{operands[0].dtype(), value.dims()}})
      .result();
}

/// Whether all the elements of `x` are picked from a dequantize that `quantization` undoes.
bool is_undone(Value x, const PerTensor& quantization, int steps_left = 8) {
  if (x.is_map(ScalarFunction::kIdentity)) x = x.operand(0);
  if (x.op() == Op::kDequantize) return PerTensor::of(x) == quantization;
  return steps_left > 0 && picked_operand_count(x) == 1 && (quantization.dtype != kFloat8 || !is_max_pool(x)) &&
         is_undone(x.operand(0), quantization, steps_left - 1);
}

/// Whether the user's result can be picked from levels in place of this operand.
bool picks_from(const Use& use, DType levels) {
  const Node& user = *use.user;
  if (user.result_count() != 1 || user.op() == Op::kBroadcast || user.op() == Op::kPad) return false;
  return std::cmp_less(use.operand, picked_operand_count(user.result())) &&
         (levels != kFloat8 || !is_max_pool(user.result()));
}

/// Whether nothing needs more of `x` than its levels.
bool is_only_quantized(Value x, const PerTensor& quantization, int& budget) {
  return std::ranges::all_of(x.uses(), [&](const Use& use) {
    if (--budget < 0) return false;
    if (use.user->op() == Op::kQuantize) return use.operand == 0 && PerTensor::of(use.user->result()) == quantization;
    return picks_from(use, quantization.dtype) && is_only_quantized(use.user->result(), quantization, budget);
  });
}

bool is_only_quantized(Value x, const PerTensor& quantization) {
  int budget = 64;
  return is_only_quantized(x, quantization, budget);
}

/// Whether the node that makes `x` is better run on levels.
bool saves_memory(Value x, const PerTensor& quantization) {
  if (x.node().operand_count() == 0 || !picks_from({&x.node(), 0}, quantization.dtype) ||
      !is_only_quantized(x, quantization)) {
    return false;
  }
  const Value source = x.operand(0);
  // A transpose or gather of an input is best done on the way, and before a slice there is more to quantize.
  switch (x.op()) {
    case Op::kTranspose: return is_epilogue(source);
    case Op::kSlice: return is_epilogue(source) && is_only_quantized(source, quantization);
    case Op::kGather: return follows_sum(source) && provably_le(source.element_count(), x.element_count());
    default: return true;
  }
}

Outcome hoist(Rewriter& rewriter, Value root) {
  const std::optional<PerTensor> quantization = root.op() == Op::kQuantize ? PerTensor::of(root) : std::nullopt;
  if (!quantization) return Outcome::no_match();
  const Value x = root.operand(0);
  if (x.is_map(ScalarFunction::kIdentity)) return rewriter.replace(root, quantization->quantize(x.operand(0)));
  const bool cancels = is_undone(x, *quantization);
  if (cancels && x.op() == Op::kDequantize) return rewriter.replace(root, x.operand(0));

  // A ReLU adds nothing to saturation at the zero point.
  const double lowest = quantization->dtype == DType::kInt8 ? -128 : 0;
  if (x.is_map(ScalarFunction::kMax) && uniform_value(x.operand(1)) == 0 && is_byte(quantization->dtype) &&
      quantization->zero_point == lowest) {
    return rewriter.replace(root, quantization->quantize(x.operand(0)));
  }
  if (!cancels && !saves_memory(x, *quantization)) return Outcome::no_match();
  return rewriter.replace(root, on_bytes(x, [&](Value part) { return quantization->quantize(part); }));
}

/// The uint8 tensor of which `x` is with_other_sign(), or null.
Value unsigned_source(Value x) {
  if (x.dtype() != DType::kInt8 || !x.is_map(ScalarFunction::kBitcast)) return {};
  const Value flipped = x.operand(0);
  const bool flips = flipped.is_map(ScalarFunction::kXor) && uniform_value(flipped.operand(1)) == 0x80;
  return flips && flipped.dtype() == DType::kUInt8 ? flipped.operand(0) : Value();
}

bool was_unsigned(Value x) { return static_cast<bool>(unsigned_source(x)); }

Outcome count_from_zero(Rewriter& rewriter, Value root, SignedLevels which) {
  const Node& node = root.node();
  const auto is_chosen = [&](Value levels, Value zero_point) {
    return levels.dtype() == DType::kInt8 && (which == SignedLevels::kAll || uniform_value(zero_point) == -128);
  };
  if (root.op() == Op::kQuantize && is_chosen(root, root.operand(2))) {
    const Value levels = quantize(root.operand(0), {root.operand(1), with_other_sign(root.operand(2))});
    return rewriter.replace(root, with_other_sign(levels));
  }
  const bool is_integer_product = root.op() == Op::kIntegerMatmul || root.op() == Op::kIntegerConv;
  if (is_integer_product ? is_chosen(root.operand(0), root.operand(2))
                         : root.op() == Op::kDequantize && was_unsigned(root.operand(0))) {
    Values operands = node.operands();
    operands[0] = unsigned_source(operands[0]) ? unsigned_source(operands[0]) : with_other_sign(operands[0]);
    operands[2] = with_other_sign(operands[2]);
    return rewriter.replace(root, rebuild(node, operands, root.dims()));
  }
  const auto picked = std::span(node.operands()).first(picked_operand_count(root));
  if (root.op() == Op::kBroadcast || std::ranges::none_of(picked, was_unsigned)) return Outcome::no_match();
  const auto as_unsigned = [](Value x) { return unsigned_source(x) ? unsigned_source(x) : with_other_sign(x); };
  return rewriter.replace(root, with_other_sign(on_bytes(root, as_unsigned)));
}

}  // namespace

void hoist_quantize(Graph& graph) {
  // Quantizes that meet on the way up become one.
  if (apply_rules(graph, {{"hoist_quantize", hoist}})) simplify(graph);
}

void make_activations_unsigned(Graph& graph, SignedLevels which) {
  const auto rule = [&](Rewriter& rewriter, Value root) { return count_from_zero(rewriter, root, which); };
  apply_rules(graph, {{"count_from_zero", rule}});
}

}  // namespace camshaft
