// How the builder folds operations on small integer tensors, so that shape arithmetic stays symbolic.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace camshaft {

/// Adds a node with one result, or the dim_value that it folds to. An extent whose expression has grown too large
/// becomes a new symbol, which is evaluated at run time.
Value add_value(Op op, Values operands, Attributes attributes, Type type);

}  // namespace camshaft
