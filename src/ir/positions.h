// Extents and positions as values, for formulas along an axis.
#pragma once

#include "ir/builder.h"

namespace camshaft {

/// A Dim as a scalar of any arithmetic type.
Value number_of(Graph& graph, const Dim& dim, DType dtype);
/// A vector laid along one axis of a tensor of rank `rank`, whose other extents are 1.
Value along_axis(Value vector, int axis, int rank);
/// 0, 1, ... count - 1, laid out in the same way.
Value positions_along(Graph& graph, const Dim& count, int axis, int rank, DType dtype = DType::kInt64);
/// `x`, cut or filled out at the end of `axis` to `extent`.
Value resize_axis(Value x, int axis, const Dim& extent, Operand fill);

}  // namespace camshaft
