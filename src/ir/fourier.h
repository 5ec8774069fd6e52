// Fourier transforms, in float64: a spectrum spans so many orders of magnitude that its quiet bins are lost in the
// rounding of a float32 product.
#pragma once

#include "ir/graph.h"

namespace camshaft {

struct Complex {
  Value real;
  Value imaginary;  ///< Null stands for zero.

  template <class Function>
  Complex each_part(const Function& function) const {
    return {function(real), imaginary ? function(imaginary) : Value()};
  }
};

/// The first `bins` of the unscaled transform along the last axis, with their two parts along a further one. `sign` is
/// the exponent's.
Value fourier_transform(const Complex& x, const Dim& bins, int sign);
/// As matrix products.
Value expand_fourier(const Node& node, const Values& operands);
/// A fourier node of fixed length, as ones whose lengths are `factor` and the rest of it.
Value fourier_in_two_steps(const Node& node, int64_t factor);
/// Likewise, as three whose length is a power of two.
Value fourier_by_chirp(const Node& node);

}  // namespace camshaft
