// Where a model relies on sums that come out exactly, which a rewrite or a fast method must then not round.
#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Integers or floats in host memory.
struct Numbers {
  DType dtype;
  const void* data;
  int64_t count;
};
inline Numbers numbers_of(const Tensor& tensor) { return {tensor.dtype(), tensor.data(), tensor.element_count()}; }

/// Whether they are whole numbers, or short fixed-point ones, and not all about zero. Such weights give exact sums of
/// such inputs, in any order. Trained weights are told apart within a few elements.
bool have_few_bits(Numbers numbers);
/// Their mean magnitude if they have one sign, so that sums over them never cancel. Otherwise 0.
double one_signed_mean(Numbers numbers);

/// Whether the node is a comparison of floats, other than the one that joins the halves of a function like leaky ReLU.
bool compares_to_decide(const Node& node);
/// Whether `value`, or a function of it alone, is compared with a constant or cut to a whole number. The last bit of a
/// sum over zeros decides that.
bool meets_threshold(Value value);

}  // namespace camshaft
