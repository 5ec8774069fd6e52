// What ONNX's and Microsoft's attention operators have in common. Heads are [batch, sequence, heads, head size].
#pragma once

#include <optional>

#include "onnx/onnx_node.h"

namespace camshaft {

/// From and to [batch, sequence, heads * head size].
Value split_heads(Value x, const Dim& heads);
Value merge_heads(Value x);
/// From or to [batch, heads, sequence, head size], the layout of a cache.
Value swap_sequence_and_heads(Value x);

/// Positions that broadcast against scores of shape [batch, heads, queries, keys].
Value query_positions(Value q);
Value key_positions(Value k);

class AttentionBuilder {
 public:
  /// Fails unless their shapes agree. A missing `scale` is 1 / sqrt(head size).
  AttentionBuilder(const OnnxNode& node, Value q, Value k, Value v, std::optional<double> scale, double softcap = 0);

  /// These broadcast against the scores.
  void add_bias(Value bias);
  void mask(Value allowed);
  /// Adds `penalty` to the scores that are not allowed, which is how Microsoft's operators mask padding.
  void penalize(Value allowed, double penalty);
  /// Gives each softmax one more score, which takes a share of the weight and adds nothing to the result.
  void add_sink(Value score) { sink_ = score; }

  /// The stages of the computation, each [batch, heads, queries, keys]. A query with no allowed key gets zero weights.
  Value products() const;
  Value capped_products() const;
  Value scores() const;
  Value weights() const;

  /// As heads, stored as q is.
  Value output() const;

 private:
  Dims score_dims() const { return {q_.dim(0), q_.dim(2), q_.dim(1), k_.dim(1)}; }
  Dims grouped_dims(const Dim& last) const { return {q_.dim(0), k_.dim(2), q_.dim(2) / k_.dim(2) * q_.dim(1), last}; }

  Value q_;
  Value k_;
  Value v_;
  double scale_ = 1;
  double softcap_;
  Value bias_;
  Value sink_;
};

/// Rotates pairs among the leading elements of each head. `cosines` and `sines` are [batch, sequence, pairs], and may
/// broadcast. A pair is two neighbours if `interleaved`, and otherwise one element from each half of the rotated part.
Value rotate_heads(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace camshaft
