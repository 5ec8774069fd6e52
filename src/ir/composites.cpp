#include "ir/composites.h"

#include <algorithm>
#include <limits>

#include "base/axis_range.h"
#include "base/check.h"
#include "base/text.h"
#include "ir/builder.h"
#include "ir/fourier.h"
#include "ir/inverse.h"
#include "ir/known_contents.h"
#include "ir/quantization.h"
#include "ir/recurrent.h"

namespace camshaft {
namespace {

void require_floats(Value x) {
  if (!is_float(x.dtype())) {
    x.graph().fail({fmt::format("this operator is not defined on {} values", name_of(x.dtype())),
                    "cast the input to a float type"});
  }
}

Value along_axis(Op op, Value x, int64_t axis, Attributes attributes) {
  require_floats(x);
  attributes.set("axis", int64_t{resolve_axis(x.graph(), axis, x.rank())});
  return add_value(op, {x}, std::move(attributes), x.type());
}

Value standardize(Value x, const Ints& axes, double epsilon) {
  const auto [mean, inverse_deviation] = moments(x, axes, epsilon);
  return (x - mean) * inverse_deviation;
}

Value expand_softmax(const Node& node, Value x) {
  const Ints axes{axis_of(node)};
  const Value shifted = widened(x) - reduce(x, axes, Combiner::kMax);
  const Value weights = exp(shifted);
  const Value total = reduce(weights, axes, Combiner::kSum);
  return node.attributes().flag("logarithmic") ? shifted - log(total) : weights / total;
}

Value expand_normalize(const Node& node, Value x) {
  const Ints axes = axis_range(axis_of(node), x.rank());
  const double epsilon = node.attributes().real("epsilon");
  if (node.attributes().flag("centered")) return standardize(x, axes, epsilon);
  const Value wide = widened(x);
  return x * rsqrt(reduce(wide * wide, axes, Combiner::kMean) + epsilon);
}

Value expand_group_norm(const Node& node, Value x) {
  const int channel_axis = axis_of(node);
  const Dim groups = node.attributes().dims("groups").front();
  Dims dims = x.dims();
  dims[channel_axis] = dims[channel_axis] / groups;
  dims.insert(dims.begin() + channel_axis, groups);
  Ints axes = axis_range(1, x.rank() + 1);
  std::erase(axes, channel_axis);
  return reshape(standardize(reshape(x, dims), axes, node.attributes().real("epsilon")), x.dims());
}

Values expand_moments(const Node& node, Value x) {
  const Ints& axes = node.attributes().ints("axes");
  const Value mean = reduce(widened(x), axes, Combiner::kMean);
  const Value deviation = x - mean;
  return {mean, rsqrt(reduce(deviation * deviation, axes, Combiner::kMean) + node.attributes().real("epsilon"))};
}

/// [batch, sequence, groups, size] as [batch, heads, sequence, size].
Value heads_first(Value x, const Dim& heads) {
  x = transpose(x, {0, 2, 1, 3});
  if (x.dim(1) == heads) return x;
  const Value repeated = broadcast(unsqueeze(x, 2), {x.dim(0), x.dim(1), heads / x.dim(1), x.dim(2), x.dim(3)});
  return reshape(repeated, {x.dim(0), heads, x.dim(2), x.dim(3)});
}

/// A product whose result keeps the accumulator's precision.
Value wide_product(Value a, Value b) {
  const Dims dims{a.dim(0), a.dim(1), a.dim(2), b.dim(2)};
  return add_value(Op::kMatmul, {a, b}, {}, {compute_type(a.dtype()), dims});
}

Value expand_attention(const Node& node, const Values& operands) {
  const Dim heads = operands[0].dim(2);
  Value scores = wide_product(heads_first(operands[0], heads), heads_first(operands[1], heads));
  const AttentionOptions options = AttentionOptions::of(node);
  if (options.product_grid) scores = options.product_grid->nearest(scores);
  if (options.scale != 1) scores = scores * options.scale;
  if (options.cap > 0) scores = tanh(scores / options.cap) * options.cap;
  if (options.band) {
    Graph& graph = scores.graph();
    const Value distance = iota(graph, scores.dim(3)) - unsqueeze(iota(graph, scores.dim(2)), 1);
    scores = select(less_equal(dim_value(graph, options.band->lowest), distance) &
                        less_equal(distance, dim_value(graph, options.band->highest)),
                    scores, -std::numeric_limits<double>::infinity());
  }
  if (operands.size() > 3) scores = scores + operands[3];
  Value weights = softmax(scores, -1);
  if (options.zero_masked_rows) {
    weights =
        select(equal(reduce(scores, {-1}, Combiner::kMax), -std::numeric_limits<double>::infinity()), 0.0, weights);
  }
  if (options.weight_grid) weights = options.weight_grid->nearest(weights);
  const Value values = transpose(heads_first(operands[2], heads), {0, 1, 3, 2});
  return transpose(wide_product(stored_as(weights, values.dtype()), values), {0, 2, 1, 3});
}

Value expand_mask_spans(Value bias) {
  const Value key = cast(iota(bias.graph(), bias.dim(3)), DType::kInt32);
  const Value keys = cast(dim_value(bias.graph(), bias.dim(3)), DType::kInt32);
  const Value is_closed = less(bias, reduce(widened(bias), {3}, Combiner::kMax) - kMaskDepth);
  const Value first = min(reduce(select(is_closed, keys, key), {3}, Combiner::kMin), keys);
  const Value end = max(reduce(select(is_closed, 0, key + 1), {3}, Combiner::kMax), 0);
  const Value zeros = reduce(cast(equal(bias, 0.0) & ~is_closed, DType::kInt32), {3}, Combiner::kSum);
  return concat({first, end, cast(equal(zeros, end - first), DType::kInt32)}, 3);
}

Value expand_sample(const Node& node, const Values& operands) {
  const auto as_row = [](Value x) { return reshape(x, {x.dim(0), x.dim(1), 1, x.dim(2), 1}); };
  const auto as_column = [](Value x) { return reshape(x, {x.dim(0), 1, x.dim(1), 1, x.dim(2)}); };
  const Value images = reshape(operands[1], {operands[1].dim(0), 1, 1, 1, 1});
  const Value pixels = gather(operands[0], 0, {images, as_row(operands[2]), as_column(operands[4])});
  if (takes_largest(node)) return reduce(pixels, {3, 4}, Combiner::kMax, false);
  const Value rows = widened(unsqueeze(as_row(operands[3]), -1));
  const Value columns = widened(unsqueeze(as_column(operands[5]), -1));
  const Value terms = select(equal(rows, 0.0) | equal(columns, 0.0), 0.0, pixels * (rows * columns));
  return reduce(terms, {3, 4}, Combiner::kSum, false);
}

Value expand_routed_matmul(Value a, Value weights, Value experts) {
  const Value own = gather(weights, 0, {clamp(experts, 0, dim_value(a.graph(), weights.dim(0) - 1))});
  return reduce(unsqueeze(widened(a), 1) * own, {2}, Combiner::kSum, false);
}

Value expand_normed_matmul(const Node& node, const Values& operands) {
  const Value normed = rms_norm(widened(operands[0]), 1, node.attributes().real("epsilon")) * operands[2];
  return matmul_transposed(stored_as(normed, operands[1].dtype()), operands[1]);
}

Value expand_planar_conv(const Node& node, const Values& operands) {
  const Value y =
      conv(move_axis(operands[0], 1, -1), operands[1], window_of(node), node.attributes().integer("groups"));
  return move_axis(y, -1, 1);
}

Values expand(const Node& node, const Values& operands) {
  switch (node.op()) {
    case Op::kSoftmax: return {expand_softmax(node, operands[0])};
    case Op::kNormalize: return {expand_normalize(node, operands[0])};
    case Op::kGroupNorm: return {expand_group_norm(node, operands[0])};
    case Op::kMoments: return expand_moments(node, operands[0]);
    case Op::kAttention:
    case Op::kCappedAttention: return {expand_attention(node, operands)};
    case Op::kMaskSpans: return {expand_mask_spans(operands[0])};
    case Op::kSample: return {expand_sample(node, operands)};
    case Op::kRecurrent: return {expand_recurrent(node, operands)};
    case Op::kRoutedMatmul: return {expand_routed_matmul(operands[0], operands[1], operands[2])};
    case Op::kNormedMatmul: return {expand_normed_matmul(node, operands)};
    case Op::kFourier: return {expand_fourier(node, operands)};
    case Op::kInverse: return {expand_inverse(operands[0])};
    case Op::kDeterminant: throw Error("a determinant primitive cannot be expanded");
    case Op::kPlanarConv: return {expand_planar_conv(node, operands)};
    default: return {expand_quantized(node, operands)};
  }
}

}  // namespace

Value softmax(Value x, int64_t axis) { return along_axis(Op::kSoftmax, x, axis, {{"logarithmic", int64_t{0}}}); }
Value log_softmax(Value x, int64_t axis) { return along_axis(Op::kSoftmax, x, axis, {{"logarithmic", int64_t{1}}}); }

Value layer_norm(Value x, int64_t first_axis, double epsilon) {
  return along_axis(Op::kNormalize, x, first_axis, {{"epsilon", epsilon}, {"centered", int64_t{1}}});
}

Value rms_norm(Value x, int64_t first_axis, double epsilon) {
  return along_axis(Op::kNormalize, x, first_axis, {{"epsilon", epsilon}, {"centered", int64_t{0}}});
}

Value group_norm(Value x, int64_t channel_axis, const Dim& groups, double epsilon) {
  const int axis = resolve_axis(x.graph(), channel_axis, x.rank());
  if (axis == 0) x.graph().fail({"the input has no channel axis", "give it a batch axis and a channel axis"});
  check(axis == 1 || axis == x.rank() - 1, "channels come first or last");
  x.graph().require(
      both(less(0, groups), is_multiple_of(x.dim(axis), groups)),
      {fmt::format("{} channels do not divide into {} groups", x.dim(axis), groups), "correct the number of groups"});
  return along_axis(Op::kGroupNorm, x, axis, {{"groups", Dims{groups}}, {"epsilon", epsilon}});
}

Moments moments(Value x, const Ints& axes, double epsilon) {
  require_floats(x);
  Type type{compute_type(x.dtype()), x.dims()};
  Ints sorted;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto names_it = [&](int64_t named) { return resolve_axis(x.graph(), named, x.rank()) == axis; };
    if (std::none_of(axes.begin(), axes.end(), names_it)) continue;
    sorted.push_back(axis);
    type.dims[axis] = 1;
  }
  const Node& node = x.graph().add(Op::kMoments, {x}, {{"axes", sorted}, {"epsilon", epsilon}}, {type, type});
  return {node.result(0), node.result(1)};
}

Value attention(Value q, Value k, Value v, const AttentionOptions& options) {
  Graph& graph = q.graph();
  const Problem mismatch{
      fmt::format("the queries {}, keys {} and values {} do not fit together", to_string(q.type()), to_string(k.type()),
                  to_string(v.type())),
      "they need one batch size and type, keys and values one length, and queries and keys one head size"};
  require_floats(q);
  const DType wide = compute_type(q.dtype());
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4 || compute_type(k.dtype()) != wide ||
      compute_type(v.dtype()) != wide)
    graph.fail(mismatch);
  k = with_dims(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}, mismatch);
  v = with_dims(v, {q.dim(0), k.dim(1), k.dim(2), v.dim(3)}, mismatch);
  graph.require(is_multiple_of(q.dim(2), k.dim(2)),
                {fmt::format("{} query heads do not divide among {} key heads", q.dim(2), k.dim(2)),
                 "correct the numbers of heads"});

  const DType shared = k.dtype() == q.dtype() && v.dtype() == q.dtype() ? q.dtype() : wide;
  Values operands{stored_as(q, shared), stored_as(k, shared), stored_as(v, shared)};
  if (options.bias) {
    const Value bias = compute_type(options.bias.dtype()) == wide ? options.bias : cast(options.bias, wide);
    operands.push_back(broadcast(bias, {q.dim(0), q.dim(2), q.dim(1), k.dim(1)}));
  }
  Attributes attributes{{"scale", options.scale}, {"zero_masked_rows", int64_t{options.zero_masked_rows}}};
  if (options.product_grid) options.product_grid->write(attributes, "product");
  if (options.weight_grid) options.weight_grid->write(attributes, "weight");
  if (options.band) attributes.set("band", Dims{options.band->lowest, options.band->highest});
  if (options.cap > 0) attributes.set("cap", options.cap);
  return add_value(options.cap > 0 ? Op::kCappedAttention : Op::kAttention, std::move(operands), std::move(attributes),
                   {q.dtype(), {q.dim(0), q.dim(1), q.dim(2), v.dim(3)}});
}

AttentionOptions AttentionOptions::of(const Node& attention) {
  const Attributes& attributes = attention.attributes();
  const auto* band = std::get_if<Dims>(attributes.find("band"));
  return {.scale = attributes.real("scale"),
          .cap = attention.op() == Op::kCappedAttention ? attributes.real("cap") : 0,
          .zero_masked_rows = attributes.flag("zero_masked_rows"),
          .product_grid = LevelGrid::read(attributes, "product"),
          .weight_grid = LevelGrid::read(attributes, "weight"),
          .band = band != nullptr ? std::optional(KeyBand{band->front(), band->back()}) : std::nullopt};
}

Value mask_spans(Value bias) {
  return add_value(Op::kMaskSpans, {bias}, {}, {DType::kInt32, {bias.dim(0), bias.dim(1), bias.dim(2), 3}});
}

Value routed_matmul(Value a, Value weights, Value experts) {
  const DType shared = a.dtype() == weights.dtype() ? a.dtype() : compute_type(a.dtype());
  return add_value(Op::kRoutedMatmul, {stored_as(a, shared), stored_as(weights, shared), experts}, {},
                   {a.dtype(), {a.dim(0), weights.dim(1)}});
}

Value sample(Value x, Value images, const WeightedIndices& rows, const WeightedIndices& columns) {
  return add_value(Op::kSample, {x, images, rows.indices, rows.weights, columns.indices, columns.weights}, {},
                   {x.dtype(), {images.dim(0), rows.indices.dim(1), columns.indices.dim(1), x.dim(3)}});
}

bool takes_largest(const Node& sample) { return sample.attributes().find("largest") != nullptr; }

Values expand_composite(const Node& node, const Values& operands) {
  Values results = expand(node, operands);
  for (int index = 0; index < node.result_count(); ++index) {
    // Narrowing before the last re-indexing lets it fuse with the arithmetic.
    const DType dtype = node.result_types()[index].dtype;
    Value& result = results[index];
    if (result.dtype() != dtype && result.op() == Op::kTranspose) {
      result = transpose(stored_as(result.operand(0), dtype), result.node().attributes().ints("permutation"));
    }
    result = stored_as(result, dtype);
  }
  return results;
}

}  // namespace camshaft
