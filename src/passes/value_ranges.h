// What can be told of each value's size from the graph alone, to decide what half precision may hold.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// From the safest to the least safe.
enum class Range : uint8_t {
  kBounded,   ///< Within small fixed limits: gates, probabilities, and constants such as biases.
  kOrdinary,  ///< A network's usual activations, which half precision holds.
  kUnknown,   ///< Such as an input. It is rounded to half precision only to enter a product.
  kExtreme,   ///< Squares, exponentials, long sums, positions and huge constants: not rounded even then.
};

struct Estimate {
  Range range = Range::kUnknown;
  /// Whether the value comes from a product, a norm or an embedding, and so carries their rounding already.
  bool is_activation = false;
  /// The largest absolute value, for a constant or a rearrangement of one.
  std::optional<double> magnitude;
  /// For the same, as the function of this name gives it.
  double one_signed_mean = 0;
  /// Whether its elements come from constants alone, as those of a quantized weight do.
  bool is_weights = false;
  /// Whether it is a very long sum, or layers of one, that nothing has scaled back yet.
  bool is_total = false;
};

/// How many of a node's first operands are matrices that share one type: none unless it is a product or attention.
int matrix_operand_count(const Node& node);

class ValueRanges {
 public:
  /// `nodes` are those of one graph, in order. The parameters of a region may be weights.
  ValueRanges(const std::vector<Node*>& nodes, bool is_region);

  const Estimate& operator[](Value value) const { return estimates_.at(value); }
  /// Whether half precision can hold all of the node's matrix operands.
  bool matrices_fit_half(const Node& node) const;

 private:
  Estimate estimate(Value value) const;
  Estimate estimate_moved(Value value) const;
  Estimate estimate_dequantized(Value value) const;
  Range range_of_map(Value value) const;
  Range range_of_multiplication(Value a, Value b) const;
  Range range_of_addition(std::span<const Value> terms) const;
  Estimate estimate_product(Value value) const;
  Range range_of_reduction(Value value) const;
  double coherent_terms(Value product) const;
  bool is_distribution(Value value, int axis, int steps_left) const;
  bool keeps_total(Value map) const;
  bool makes_total(Value reduction) const;

  bool is_region_;
  ValueMap<Estimate> estimates_;
};

/// The operands whose elements a node that does not compute puts in its first result.
std::span<const Value> data_operands(const Node& node);

}  // namespace camshaft
