#include "ir/inverse.h"

#include "ir/counted_loop.h"
#include "ir/known_contents.h"
#include "ir/positions.h"

namespace camshaft {
namespace {

/// One step of Gauss-Jordan elimination with partial pivoting, which clears column `k` of [batch, rows, columns].
Value eliminate_column(Value matrices, Value k) {
  Graph& graph = matrices.graph();
  const Value row = iota(graph, matrices.dim(1));
  const Value pivot = reduce(select(less(row, k), -1.0, abs(gather(matrices, 2, {k}))), {1}, Combiner::kArgMax);
  const Value order = select(equal(row, k), pivot, select(equal(row, pivot), k, row));
  const Value swapped = gather(matrices, 0, {positions_along(graph, matrices.dim(0), 0, 2), order});
  const Value leading = unsqueeze(gather(swapped, 1, {k}), 1);
  const auto column = [&](Value x) { return unsqueeze(gather(x, 2, {k}), 2); };
  const Value unit = leading / column(leading);
  return select(unsqueeze(equal(row, k), 1), unit, swapped - column(swapped) * unit);
}

}  // namespace

Value inverse(Value matrices) { return add_value(Op::kInverse, {matrices}, {}, matrices.type()); }

bool calls_determinant(Value value) {
  return value.op() == Op::kCall && value.node().attributes().text("callee") == "determinant";
}

Value determinant_primitive(Value call) {
  const Value x = call.operand(0);
  const Dim count = call.element_count();
  const Value matrices = reshape(x, {count, x.dim(-1), x.dim(-1)});
  return reshape(add_value(Op::kDeterminant, {matrices}, {}, {x.dtype(), {count}}), call.dims());
}

Value expand_inverse(Value matrices) {
  Graph& graph = matrices.graph();
  const Dim size = matrices.dim(1);
  const Value identity = equal(iota(graph, matrices.dims(), 1), iota(graph, matrices.dims(), 2));
  CountedLoop loop(graph, size, {concat({matrices, cast(identity, matrices.dtype())}, 2)},
                   [](Value /*x*/) { return std::optional<Tensor>(); });
  return slice_axis(loop.finish({eliminate_column(loop.state(0), loop.iteration())}).front(), 2, size, size);
}

}  // namespace camshaft
