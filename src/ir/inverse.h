#pragma once

#include "ir/graph.h"

namespace camshaft {

/// See Op::kInverse.
Value inverse(Value matrices);
/// As a loop over the columns.
Value expand_inverse(Value matrices);

/// Whether it is the host's call that finds determinants, of which determinant_primitive() makes a kDeterminant.
bool calls_determinant(Value value);
Value determinant_primitive(Value call);

}  // namespace camshaft
