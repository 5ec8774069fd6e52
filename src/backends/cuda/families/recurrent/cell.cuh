#pragma once

#include "scalar_functions.cuh"

namespace recurrent {

using Gates = Pack<float, 4>;  ///< Those past the cell's own are zero.

/// One step of one unit. `x` is the input's share of the gates, and `sums` that of h.
template <int kGates, bool kIsHalf = false>
INLINE void advance(const Gates& x, const Gates& sums, float& h, float& c) {
  // The quick form is off by 1e-7 near zero, which is about the spacing of the smallest halves.
  const auto squash = [](float y) { return kIsHalf ? 2 * map_sigmoid(2 * y) - 1 : map_tanh(y); };
  if constexpr (kGates == 4) {
    c = map_sigmoid(x[2] + sums[2]) * c + map_sigmoid(x[0] + sums[0]) * squash(x[3] + sums[3]);
    h = map_sigmoid(x[1] + sums[1]) * squash(c);
  } else if constexpr (kGates == 3) {
    const float update = map_sigmoid(x[0] + sums[0]);
    h = (1 - update) * squash(x[2] + map_sigmoid(x[1] + sums[1]) * sums[2]) + update * h;
  } else {
    h = squash(x[0] + sums[0]);
  }
}

}  // namespace recurrent
