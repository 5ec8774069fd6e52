// Named operations that carry their own definition. A back end claims one whole, or has it expanded.
// Op describes each. Results are stored as the first operand is.
#pragma once

#include "ir/graph.h"
#include "ir/level_grid.h"

namespace camshaft {

Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);
/// Over `first_axis` and all later axes. Scale and bias are ordinary maps on the result.
Value layer_norm(Value x, int64_t first_axis, double epsilon);
Value rms_norm(Value x, int64_t first_axis, double epsilon);
/// Instance normalization is the case of one group a channel.
Value group_norm(Value x, int64_t channel_axis, const Dim& groups, double epsilon);

struct Moments {
  Value mean;
  Value inverse_deviation;
};
Moments moments(Value x, const Ints& axes, double epsilon);

/// The keys from query + lowest to query + highest: a causal mask or a sliding window.
struct KeyBand {
  Dim lowest;
  Dim highest;

  /// Whether every query has a key, unless there are none at all. Attention takes no other band.
  bool suits(const Dim& queries, const Dim& keys) const {
    return provably_le(0, highest) && provably_le(lowest, highest) && provably_le(queries + lowest, keys);
  }
};

struct AttentionOptions {
  double scale = 1;
  double cap = 0;  ///< Of the scores, if it is positive.
  Value bias;      ///< Optional. It broadcasts to [batch, heads, queries, keys].
  bool zero_masked_rows = false;
  std::optional<LevelGrid> product_grid;  ///< What a quantized model rounds q k to, before the scale.
  std::optional<LevelGrid> weight_grid;   ///< What it rounds the softmax to.
  std::optional<KeyBand> band;            ///< In place of a bias. Only lowering sets it, so engine files have none.

  /// Without the bias.
  static AttentionOptions of(const Node& attention);
  bool rounds() const { return product_grid || weight_grid; }
};
/// Operands and result are [batch, sequence, heads, head size].
Value attention(Value q, Value k, Value v, const AttentionOptions& options);

/// Models close a key with a bias of -10,000 or less, and count on no score making up for that.
inline constexpr double kMaskDepth = 9000;
Value mask_spans(Value bias);

Value routed_matmul(Value a, Value weights, Value experts);

/// Indices along one axis of an image, and their weights.
struct WeightedIndices {
  Value indices;
  Value weights;
};
Value sample(Value x, Value images, const WeightedIndices& rows, const WeightedIndices& columns);
/// Whether a sample, whose weights are then ones, gives the maximum. Only a back end that can run that makes one.
bool takes_largest(const Node& sample);

/// Builds the definition of composite `node` on `operands`, in their graph, and returns values of the node's result
/// types. It may use simpler composites: attention uses softmax, and the centered norms use moments.
Values expand_composite(const Node& node, const Values& operands);

}  // namespace camshaft
