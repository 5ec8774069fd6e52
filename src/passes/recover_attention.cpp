#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/quantization.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// How many nodes may lie between the two products, or between a product and a scale.
constexpr int kMaxSteps = 12;
/// Adding a score to this leaves it as it is.
constexpr double kAbsorbingFill = -1e30;
/// A score replaced by this has no weight beside any real one.
constexpr double kMaskingFill = -1e4;

/// Exchanges the sequence and head axes.
Value swap_heads(Value x) { return permuted(x, {0, 2, 1, 3}); }

/// Whether the node gives its operand's elements in their order, at most rounded.
bool passes_through(Value value) {
  return value.op() == Op::kReshape || value.is_map(kIdentity) ||
         (value.is_map(kCast) && compute_type(value.dtype()) == compute_type(value.operand(0).dtype()));
}

std::optional<double> positive_factor_of(Value value) {
  const std::optional<double> factor = value.is_map(kMul) ? uniform_value(value.operand(1)) : std::nullopt;
  return factor && *factor > 0 && std::isfinite(*factor) ? factor : std::nullopt;
}

/// Of a dequantize of a quantize to bytes that only it reads, if the two have one scale and one zero point.
std::optional<LevelGrid> grid_of(Value value) {
  if (value.op() != Op::kDequantize) return std::nullopt;
  const Value levels = value.operand(0);
  if (levels.op() != Op::kQuantize || !levels.has_one_use() || !is_byte(levels.dtype()) ||
      compute_type(value.dtype()) != compute_type(levels.operand(0).dtype())) {
    return std::nullopt;
  }
  const std::optional<double> step = uniform_value(value.operand(1));
  const std::optional<double> zero = uniform_value(value.operand(2));
  if (!step || !zero || !(*step > 0x1p-40 && *step < 0x1p40) || step != uniform_value(levels.operand(1)) ||
      zero != uniform_value(levels.operand(2))) {
    return std::nullopt;
  }
  const int64_t lowest = (levels.dtype() == DType::kInt8 ? -128 : 0) - static_cast<int64_t>(*zero);
  return LevelGrid{*step, lowest, lowest + 255};
}

/// `x` without the scalar factors on the way to it, which are multiplied into `scale`.
Value unscaled(Value x, double& scale, int steps_left = kMaxSteps) {
  if (steps_left == 0) return x;
  if (const std::optional<double> factor = positive_factor_of(x)) {
    scale *= *factor;
    return unscaled(x.operand(0), scale, steps_left - 1);
  }
  if (!is_rearrangement(x) && x.op() != Op::kBroadcast) return x;
  const Value source = unscaled(x.operand(0), scale, steps_left - 1);
  if (source == x.operand(0)) return x;
  if (x.op() == Op::kTranspose) return permuted(source, permutation_of(x));
  return x.op() == Op::kReshape ? reshaped(source, x.dims()) : expanded(source, x.dims());
}

/// scale * q k + bias, with every value as [batch, heads, rows, columns].
struct Scores {
  Value q;
  Value k;
  double scale = 1;
  double cap = 0;
  Value bias;  ///< Optional, and not yet broadcast.
  Dims dims;
  std::optional<LevelGrid> grid;  ///< Of q k.
  bool has_raised_fill = false;   ///< A mask's fill was made absorbing, which is right only if nothing is added to it.

  Value aligned(Value term) const { return unbroadcast(reshaped(term, dims)); }
};

/// Splits a product's leading axes into batch and heads. Any split is correct, but only the model's own lets the
/// transposes cancel.
std::pair<Dim, Dim> batch_and_heads(Value q, const Dims& outer_dims) {
  const Dim matrices = product(std::span(q.dims()).first(q.rank() - 2));
  if (q.rank() >= 4) return {product(std::span(q.dims()).first(q.rank() - 3)), q.dim(-3)};
  for (const Dims& dims : {outer_dims, q.op() == Op::kReshape ? q.operand(0).dims() : Dims()}) {
    if (dims.size() == 4 && dims[0] * dims[1] == matrices) return {dims[0], dims[1]};
  }
  return q.op() == Op::kTranspose ? std::pair(Dim(1), matrices) : std::pair(matrices, Dim(1));
}

Scores scores_of_product(Value product, const Dims& outer_dims) {
  Scores scores;
  const Value q = unscaled(product.operand(0), scores.scale);
  const Value k = unscaled(product.operand(1), scores.scale);
  const auto [batch, heads] = batch_and_heads(q, outer_dims);
  scores.q = reshaped(q, {batch, heads, q.dim(-2), q.dim(-1)});
  scores.k = reshaped(k, {batch, heads, k.dim(-2), k.dim(-1)});
  scores.dims = {batch, heads, q.dim(-2), k.dim(-2)};
  return scores;
}

/// Whether a bias is seen to be an additive mask, by a constant in it that is as large as a fill.
bool holds_fill(Value bias, int steps_left = 6) {
  if (!is_float(bias.dtype())) return false;
  if (const Tensor* tensor = constant_of(bias)) return largest_magnitude(*tensor) >= -kMaskingFill / 2;
  const bool passes_on = bias.op() == Op::kMap || (moves_elements(bias.op()) && bias.op() != Op::kConcat);
  return passes_on && steps_left > 0 &&
         std::ranges::any_of(bias.node().operands(), [&](Value x) { return holds_fill(x, steps_left - 1); });
}

/// Applies select(condition, ...) to the scores, which are its operand `kept`.
std::optional<Scores> masked(Scores scores, Value selection, int kept) {
  const std::optional<double> fill = uniform_value(selection.operand(3 - kept));
  if (!fill || !(*fill <= kMaskingFill) || scores.has_raised_fill) return std::nullopt;
  scores.has_raised_fill = *fill > kAbsorbingFill;
  // In a row that an earlier mask closes, the filled scores may be the highest.
  if (scores.has_raised_fill && scores.bias && holds_fill(scores.bias)) return std::nullopt;
  const Value condition = scores.aligned(selection.operand(0));
  const Value open = scores.bias ? scores.bias : scalar(selection.graph(), compute_type(selection.dtype()), 0);
  const Value closed = scalar(selection.graph(), compute_type(selection.dtype()), std::min(*fill, kAbsorbingFill));
  scores.bias = kept == 1 ? select(condition, open, closed) : select(condition, closed, open);
  return scores;
}

/// Scores whose extents might be 1, and so stretch to a mask's, as those of axes with other names might.
std::optional<Scores> stretched(Scores scores, const Dims& dims) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (scores.dims[axis] == 1 && dims[axis] != 1) return std::nullopt;
  }
  scores.q = expanded(scores.q, {dims[0], dims[1], dims[2], scores.q.dim(3)});
  scores.k = expanded(scores.k, {dims[0], dims[1], dims[3], scores.k.dim(3)});
  scores.dims = dims;
  return scores;
}

/// `outer_dims` is the last shape of rank 4 that was seen on the way.
std::optional<Scores> find_scores(Value value, Dims outer_dims, int steps_left) {
  if (steps_left == 0 || !value.has_one_use()) return std::nullopt;
  if (value.op() == Op::kMatmul) return scores_of_product(value, outer_dims);
  if (value.rank() == 4) outer_dims = value.dims();
  const auto inner = [&](int operand) { return find_scores(value.operand(operand), outer_dims, steps_left - 1); };
  if (passes_through(value)) return inner(0);
  if (std::optional<LevelGrid> grid = grid_of(value)) {
    std::optional<Scores> scores = find_scores(value.operand(0).operand(0), outer_dims, steps_left - 1);
    if (!scores || scores->bias || scores->grid || scores->cap > 0) return std::nullopt;
    grid->step /= scores->scale;
    scores->grid = grid;
    return scores;
  }
  if (value.op() == Op::kBroadcast) {
    std::optional<Scores> scores = inner(0);
    if (!scores || scores->dims != value.operand(0).dims()) return std::nullopt;
    return stretched(std::move(*scores), value.dims());
  }

  if (const std::optional<double> factor = positive_factor_of(value)) {
    std::optional<Scores> scores = inner(0);
    if (!scores || scores->has_raised_fill || (scores->bias && *factor < 0x1p-10)) return std::nullopt;
    scores->scale *= *factor;
    scores->cap *= *factor;
    if (scores->bias) scores->bias = scores->bias * *factor;
    return scores;
  }
  if (value.is_map(kTanh)) {
    std::optional<Scores> scores = inner(0);
    if (!scores || scores->bias || scores->grid || scores->cap > 0) return std::nullopt;
    scores->cap = 1;
    return scores;
  }
  for (int operand = 0; value.is_map(kAdd) && operand < 2; ++operand) {
    std::optional<Scores> scores = inner(operand);
    if (!scores || scores->has_raised_fill) continue;
    const Value term = scores->aligned(value.operand(1 - operand));
    scores->bias = scores->bias ? scores->bias + term : term;
    return scores;
  }
  for (int operand = 1; value.is_map(kSelect) && operand < 3; ++operand) {
    if (std::optional<Scores> scores = inner(operand)) return masked(std::move(*scores), value, operand);
  }
  return std::nullopt;
}

struct Weights {
  Value softmax;
  bool zero_masked_rows = false;
  std::optional<LevelGrid> grid;
};

/// select(is_nan(x), 0, x)
bool zeroes_nans(Value value) {
  return value.is_map(kSelect) && value.operand(0).is_map(kIsNan) && value.operand(0).has_one_use() &&
         value.operand(0).operand(0) == value.operand(2) && uniform_value(value.operand(1)) == 0;
}

/// The softmax that `value` is, if nothing else reads it.
std::optional<Weights> find_weights(Value value) {
  bool zero_masked_rows = false;
  std::optional<LevelGrid> grid;
  size_t expected_uses = 1;
  for (int step = 0; step < kMaxSteps && value.uses().size() == expected_uses; ++step) {
    if (value.op() == Op::kSoftmax) {
      const bool fits = axis_of(value.node()) == value.rank() - 1 && !value.node().attributes().flag("logarithmic");
      return fits ? std::optional(Weights{value, zero_masked_rows, grid}) : std::nullopt;
    }
    if (!grid && grid_of(value)) {
      grid = grid_of(value);
      zero_masked_rows = true;  // A byte cannot hold NaN.
      expected_uses = 1;
      value = value.operand(0).operand(0);
      continue;
    }
    const bool is_guard = zeroes_nans(value);
    if (!is_guard && !passes_through(value)) break;
    zero_masked_rows |= is_guard;
    expected_uses = is_guard ? 2 : 1;
    value = value.operand(is_guard ? 2 : 0);
  }
  return std::nullopt;
}

/// The [batch, groups, sequence, size] of which `x` repeats each group for several heads in a row, or else `x`.
Value distinct_heads(Value x) {
  const Value repeated = x.op() == Op::kReshape ? x.operand(0) : x;
  if (repeated.op() != Op::kBroadcast) return x;
  const Value source = repeated.operand(0);
  const auto differs = std::ranges::mismatch(source.dims(), repeated.dims()).in1 - source.dims().begin();
  if (differs == source.rank() || source.dims()[differs] != Dim(1)) return x;
  const auto before = std::span(repeated.dims()).first(differs);
  const auto after = std::span(repeated.dims()).subspan(differs + 1);
  const Dim groups = x.dim(1) / repeated.dims()[differs];
  const bool repeats_heads = groups * repeated.dims()[differs] == x.dim(1) && product(before) == x.dim(0) * groups &&
                             std::ranges::equal(after, std::span(source.dims()).subspan(differs + 1));
  return repeats_heads ? reshaped(source, {x.dim(0), groups, x.dim(2), x.dim(3)}) : x;
}

/// matmul(softmax(scale * matmul(q, k) + bias), v)  ->  attention(q, k, v, bias)
Outcome recover(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kMatmul) return Outcome::no_match();
  const std::optional<Weights> weights = find_weights(root.operand(0));
  if (!weights) return Outcome::no_match();
  const std::optional<Scores> scores = find_scores(weights->softmax.operand(0), {}, kMaxSteps);
  if (!scores) return Outcome::declined("the softmax is not of a scaled and masked product that only it reads");
  if (is_constant_expression(scores->k)) return Outcome::declined("the keys are weights, as in a classifier");
  const Dims& dims = scores->dims;
  if (weights->softmax.dim(-1) != dims[3] || root.dim(-2) != dims[2] ||
      product(std::span(root.dims()).first(root.rank() - 2)) != dims[0] * dims[1]) {
    return Outcome::declined("the two products divide the scores into matrices differently");
  }

  Ints last_two_swapped = first_axes(root.rank());
  std::swap(last_two_swapped[root.rank() - 2], last_two_swapped.back());
  Value v =
      reshaped(permuted(root.operand(1), last_two_swapped), {dims[0], dims[1], root.operand(1).dim(-1), root.dim(-1)});
  Value k = scores->k;
  if (const Value few_k = distinct_heads(k), few_v = distinct_heads(v); few_k.dim(1) == few_v.dim(1)) {
    k = few_k;
    v = few_v;
  }
  const Value mixed = attention(swap_heads(scores->q), swap_heads(k), swap_heads(v),
                                {.scale = scores->scale,
                                 .cap = scores->cap,
                                 .bias = scores->bias,
                                 .zero_masked_rows = weights->zero_masked_rows,
                                 .product_grid = scores->grid,
                                 .weight_grid = weights->grid});
  return rewriter.replace(root, reshaped(swap_heads(mixed), root.dims()));
}

}  // namespace

void recover_attention(Graph& graph) { apply_rules(graph, {{"attention", recover}}); }

}  // namespace camshaft
