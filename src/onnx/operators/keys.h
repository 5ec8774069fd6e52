#pragma once

#include "ir/graph.h"

namespace camshaft {

/// The int64 position of the last of `keys` that equals each element of x, or their number if none does. The host
/// finds it, in a table that is built once if the keys are constant.
Value positions_among(Value x, Value keys);

}  // namespace camshaft
