#pragma once

#include "ir/graph.h"

namespace camshaft {

/// See Op::kInverse.
Value inverse(Value matrices);
/// As a loop over the columns.
Value expand_inverse(Value matrices);

}  // namespace camshaft
