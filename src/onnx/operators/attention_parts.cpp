#include "onnx/operators/attention_parts.h"

#include <cmath>
#include <limits>

#include "ir/composites.h"
#include "onnx/operators/lowering.h"

namespace camshaft {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

}  // namespace

Value split_heads(Value x, const Dim& heads) {
  x.graph().require(is_multiple_of(x.dim(2), heads),
                    {.cause = fmt::format("a hidden size of {} does not divide into {} heads", x.dim(2), heads),
                     .remedy = "correct the number of heads"});
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Value merge_heads(Value x) { return reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}); }

Value swap_sequence_and_heads(Value x) { return transpose(x, {0, 2, 1, 3}); }

Value query_positions(Value q) { return positions_along(q.graph(), q.dim(1), 2, 4); }

Value key_positions(Value k) { return positions_along(k.graph(), k.dim(1), 3, 4); }

AttentionBuilder::AttentionBuilder(const OnnxNode& node, Value q, Value k, Value v, std::optional<double> scale,
                                   double softcap)
    : q_(q), softcap_(softcap) {
  if (!is_float(q.dtype())) node.fail({.cause = fmt::format("the queries are {}", name_of(q.dtype()))});
  const Problem problem{.cause = "the shapes of the queries, keys and values do not agree",
                        .remedy = "check their batch sizes, lengths and head sizes"};
  k_ = cast(with_dims(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}, problem), q.dtype());
  v_ = cast(with_dims(v, {q.dim(0), k.dim(1), k.dim(2), v.dim(3)}, problem), q.dtype());
  node.require(both(less(0, k.dim(2)), is_multiple_of(q.dim(2), max(k.dim(2), 1))),
               {.cause = "the number of query heads is not a multiple of the number of key heads"});
  if (scale || q.dim(3).is_constant()) {
    scale_ = scale ? *scale : 1 / std::sqrt(q.dim(3).value());
  } else {
    q_ = stored_like(q * rsqrt(number_of(q.graph(), q.dim(3), compute_type(q.dtype()))), q);
  }
}

void AttentionBuilder::add_bias(Value bias) {
  bias = cast(bias, compute_type(q_.dtype()));
  bias_ = bias_ ? bias_ + bias : bias;
}

void AttentionBuilder::mask(Value allowed) {
  bias_ = select(allowed, bias_ ? bias_ : scalar(q_.graph(), compute_type(q_.dtype()), 0), kMasked);
}

void AttentionBuilder::penalize(Value allowed, double penalty) { add_bias(select(allowed, 0.0, penalty)); }

Value AttentionBuilder::products() const {
  // The query heads that share a key head are stacked, so the keys need no copies.
  const Value queries = reshape(swap_sequence_and_heads(widened(q_)), grouped_dims(q_.dim(3)));
  return reshape(matmul_transposed(queries, swap_sequence_and_heads(widened(k_))), score_dims()) * scale_;
}

Value AttentionBuilder::capped_products() const {
  return softcap_ > 0 ? tanh(products() / softcap_) * softcap_ : products();
}

Value AttentionBuilder::scores() const {
  return bias_ ? capped_products() + broadcast(bias_, score_dims()) : capped_products();
}

Value AttentionBuilder::weights() const {
  Value all = scores();
  if (sink_) all = concat({all, broadcast(cast(sink_, all.dtype()), {all.dim(0), all.dim(1), all.dim(2), 1})}, 3);
  const Value shares = select(equal(reduce(all, {3}, Combiner::kMax), kMasked), 0.0, softmax(all, 3));
  return slice_axis(shares, 3, 0, k_.dim(1));
}

Value AttentionBuilder::output() const {
  if (!sink_) {
    return attention(q_, k_, v_,
                     {.scale = scale_, .cap = softcap_, .bias = bias_, .zero_masked_rows = static_cast<bool>(bias_)});
  }
  const Value mixed = matmul(reshape(weights(), grouped_dims(k_.dim(1))), swap_sequence_and_heads(widened(v_)));
  return stored_like(swap_sequence_and_heads(reshape(mixed, {q_.dim(0), q_.dim(2), q_.dim(1), v_.dim(3)})), q_);
}

Value rotate_heads(Value x, Value cosines, Value sines, bool interleaved) {
  const Dim pairs = cosines.dim(2);
  x.graph().require(less_equal(pairs * 2, x.dim(3)), {.cause = "more elements are to be rotated than a head has",
                                                      .remedy = "check the width of the cosine and sine caches"});
  const Dims dims{x.dim(0), x.dim(1), x.dim(2), pairs};
  const Value c = broadcast(unsqueeze(widened(cosines), 2), dims);
  const Value s = broadcast(unsqueeze(widened(sines), 2), dims);
  const Value first = slice_axis(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value second = slice_axis(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const Value rotated = stack({c * first - s * second, s * first + c * second}, interleaved ? 4 : 3);
  return concat({stored_like(reshape(rotated, {x.dim(0), x.dim(1), x.dim(2), pairs * 2}), x),
                 slice_axis(x, 3, pairs * 2, x.dim(3) - pairs * 2)},
                3);
}

}  // namespace camshaft
