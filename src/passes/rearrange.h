// Reshapes and transposes that look through the re-indexing before them, so that a chain ends up in its simplest form:
// nothing, a reshape, or a transpose of a reshape wherever that can be, and with any broadcast last.
// The caller guarantees that the shapes agree, so these add no guards.
#pragma once

#include "base/axis_range.h"
#include "ir/rewriter.h"

namespace camshaft {

Value reshaped(Value x, const Dims& dims);
Value permuted(Value x, const Ints& permutation);
/// A broadcast to the same rank.
Value expanded(Value x, const Dims& dims);

/// The rule that brings an existing reshape or transpose into that form.
Outcome simplify_rearrangement(Rewriter& rewriter, Value root);

/// Element i of the result is items[permutation[i]].
template <class T>
std::vector<T> permute(const std::vector<T>& items, const Ints& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(items[axis]);
  return result;
}

inline const Ints& permutation_of(Value transpose) { return transpose.node().attributes().ints("permutation"); }
inline Ints first_axes(int count) { return axis_range(0, count); }

}  // namespace camshaft
