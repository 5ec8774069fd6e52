#include "ir/positions.h"

namespace camshaft {

Value number_of(Graph& graph, const Dim& dim, DType dtype) {
  if (dim.is_constant()) return integer_scalar(graph, dtype, dim.value());
  return cast(dim_value(graph, dim), dtype);
}

Value along_axis(Value vector, int axis, int rank) {
  Dims dims(rank, 1);
  dims[axis] = vector.element_count();
  return reshape(vector, dims);
}

Value positions_along(Graph& graph, const Dim& count, int axis, int rank, DType dtype) {
  return along_axis(cast(iota(graph, count), dtype), axis, rank);
}

Value resize_axis(Value x, int axis, const Dim& extent, Operand fill) {
  const Dim kept = min(x.dim(axis), extent);
  Dims after(x.rank(), 0);
  after[axis] = extent - kept;
  return pad(slice_axis(x, axis, 0, kept), Dims(x.rank(), 0), after, fill);
}

}  // namespace camshaft
