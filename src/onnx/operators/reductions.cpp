#include "onnx/operators/axes.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// Applies `kReduction`, which keeps the axes, as the node's attributes say.
template <Value (*kReduction)(Value x, const Ints& axes)>
Values import_reduction(const OnnxNode& node) {
  const Value x = node.input(0);
  // PyTorch reduces a scalar "along axis 0", and exports it so.
  Ints axes = x.rank() == 0 ? Ints() : given_axes(node, 1).value_or(Ints());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  for (int64_t& axis : axes) axis = resolve_axis(node.graph(), axis, x.rank());
  const Value reduced = kReduction(x, axes);
  const Value y = is_float(x.dtype()) ? stored_like(reduced, x) : cast(reduced, x.dtype());
  if (node.flag("keepdims", true)) return {y};
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) dims.push_back(y.dim(axis));
  }
  return {reshape(y, dims)};
}

Value as_real(Value x) { return is_integer(x.dtype()) ? cast(x, DType::kFloat64) : widened(x); }

template <Combiner kCombiner>
Value combine(Value x, const Ints& axes) {
  return reduce(x, axes, kCombiner);
}

Value l1_norm(Value x, const Ints& axes) { return reduce(abs(x), axes, Combiner::kSum); }

Value sum_of_squares(Value x, const Ints& axes) {
  const Value wide = widened(x);
  return reduce(wide * wide, axes, Combiner::kSum);
}

Value l2_norm(Value x, const Ints& axes) { return sqrt(sum_of_squares(as_real(x), axes)); }

Value log_sum(Value x, const Ints& axes) { return log(reduce(as_real(x), axes, Combiner::kSum)); }

Value log_sum_exp(Value x, const Ints& axes) {
  const Value real = as_real(x);
  const Value largest = reduce(real, axes, Combiner::kMax);
  const Value shift = select(map(ScalarFunction::kIsInf, {largest}), 0.0, largest);
  return log(reduce(exp(real - shift), axes, Combiner::kSum)) + shift;
}

template <Combiner kCombiner>
Values import_arg_extreme(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  const bool keep_axis = node.flag("keepdims", true);
  if (!node.flag("select_last_index")) return {reduce(x, {axis}, kCombiner, keep_axis)};
  return {dim_value(node.graph(), x.dim(axis) - 1) - reduce(reversed(x, axis), {axis}, kCombiner, keep_axis)};
}

template <Combiner kCombiner>
Values import_cumulative(const OnnxNode& node) {
  Value x = node.input(0);
  const int axis = resolve_axis(node.graph(), node.needed_integer(1), x.rank());
  if (node.flag("reverse")) x = reversed(x, axis);
  if (node.flag("exclusive")) {
    Dims before(x.rank(), 0);
    before[axis] = 1;
    x = slice_axis(pad(x, before, Dims(x.rank(), 0), kCombiner == Combiner::kSum ? 0 : 1), axis, 0, x.dim(axis));
  }
  const Value y = stored_like(prefix(x, axis, kCombiner), x);
  return {node.flag("reverse") ? reversed(y, axis) : y};
}

Values import_top_k(const OnnxNode& node) {
  const Value x = node.input(0);
  const Dim count = node.opset() < 10 ? Dim(node.integer("k")) : node.input_as_dim(1, kExtents);
  const auto [values, positions] = sort(x, node.axis("axis", -1, x.rank()), node.flag("largest", true), count);
  return {values, positions};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "ArgMax", .since = 1, .lower = import_arg_extreme<Combiner::kArgMax>},
    {.name = "ArgMin", .since = 1, .lower = import_arg_extreme<Combiner::kArgMin>},
    {.name = "CumProd", .since = 26, .lower = import_cumulative<Combiner::kProduct>},
    {.name = "CumSum", .since = 11, .lower = import_cumulative<Combiner::kSum>},
    {.name = "ReduceL1", .since = 1, .lower = import_reduction<l1_norm>},
    {.name = "ReduceL2", .since = 1, .lower = import_reduction<l2_norm>},
    {.name = "ReduceLogSum", .since = 1, .lower = import_reduction<log_sum>},
    {.name = "ReduceLogSumExp", .since = 1, .lower = import_reduction<log_sum_exp>},
    {.name = "ReduceMax", .since = 1, .lower = import_reduction<combine<Combiner::kMax>>},
    {.name = "ReduceMean", .since = 1, .lower = import_reduction<combine<Combiner::kMean>>},
    {.name = "ReduceMin", .since = 1, .lower = import_reduction<combine<Combiner::kMin>>},
    {.name = "ReduceProd", .since = 1, .lower = import_reduction<combine<Combiner::kProduct>>},
    {.name = "ReduceSum", .since = 1, .lower = import_reduction<combine<Combiner::kSum>>},
    {.name = "ReduceSumSquare", .since = 1, .lower = import_reduction<sum_of_squares>},
    {.name = "TopK", .since = 1, .lower = import_top_k},
};

}  // namespace

OperatorTable reduction_operators() { return kOperators; }

}  // namespace camshaft
