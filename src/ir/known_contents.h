// How the builder folds operations on small integer tensors, so that shape arithmetic stays symbolic.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace camshaft {

/// Tensors with more elements are left to the constant folder.
inline constexpr int64_t kMaxKnownElements = 64;

/// The elements that a node of this description would give, if its operands' contents decide them.
std::optional<Dims> fold_contents(Op op, const Values& operands, const Attributes& attributes, const Type& type);

/// Adds a node with one result, or the dim_value that it folds to. An extent whose expression has grown too large
/// becomes a new symbol, which is evaluated at run time.
Value add_value(Op op, Values operands, Attributes attributes, Type type);

}  // namespace camshaft
