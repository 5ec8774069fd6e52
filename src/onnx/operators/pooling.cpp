#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Window read_pool_window(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 3);
  return read_window(node, dims_between(x, 2, x.rank()), node.ints("kernel_shape"));
}

/// ceil_mode as more padding: enough to round the count up, but not for a window to start beyond the input.
Window with_ceil_mode(const OnnxNode& node, Window window) {
  if (!node.flag("ceil_mode") || auto_pad_of(node) != AutoPad::kNotSet) return window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& after = window.pads_after[axis];
    after = max(after, min(after + window.strides[axis] - 1, reach_of(window, axis) - 1));
  }
  return window;
}

/// The row-major position in a plane of each element of each window, as [taps, windows].
struct TapPositions {
  Value nearest;
  Value is_inside;
};

TapPositions tap_positions(const Window& window, Value x, Value maxima) {
  Graph& graph = x.graph();
  const int rank = window.rank();
  Value nearest = integer_scalar(graph, DType::kInt64, 0);
  Value is_inside = scalar(graph, DType::kBool, 1);
  for (int axis = 0; axis < rank; ++axis) {
    const Value position = positions_along(graph, window.size[axis], axis, 2 * rank) * window.dilations[axis] +
                           positions_along(graph, maxima.dim(axis + 2), rank + axis, 2 * rank) * window.strides[axis] -
                           dim_value(graph, window.pads_before[axis]);
    const Value clamped = clamp(position, 0, dim_value(graph, x.dim(axis + 2) - 1));
    nearest = nearest * dim_value(graph, x.dim(axis + 2)) + clamped;
    is_inside = is_inside & equal(clamped, position);
  }
  const Dims dims{product(to_dims(window.size)), product(dims_between(maxima, 2, x.rank()))};
  return {reshape(nearest, dims), reshape(is_inside, dims)};
}

/// A row-major position among `extents` as a column-major one.
Value column_major(Value position, const Dims& extents) {
  Value turned = integer_scalar(position.graph(), DType::kInt64, 0);
  for (size_t axis = extents.size(); axis-- > 0;) {
    const Value extent = dim_value(position.graph(), max(extents[axis], 1));
    turned = turned * extent + mod(position, extent);
    position = position / extent;
  }
  return turned;
}

/// The first element of each window that holds its maximum is the one of them with the least position.
Value max_pool_indices(const OnnxNode& node, Value x, Value maxima, const Window& window) {
  Graph& graph = node.graph();
  const Dims extents = dims_between(x, 2, x.rank());
  const Dim planes = x.dim(0) * x.dim(1);
  const TapPositions taps = tap_positions(window, x, maxima);
  const Value candidates = gather(reshape(x, {planes, product(extents)}), 1, {taps.nearest});
  Value wins = equal(candidates, reshape(maxima, {planes, 1, taps.nearest.dim(1)}));
  if (is_float(x.dtype())) wins = wins | is_nan(candidates);
  const Value last = dim_value(graph, product(extents) - 1);
  Value position = reduce(select(wins, select(taps.is_inside, taps.nearest, last), last), {1}, Combiner::kMin);
  if (node.flag("storage_order")) position = column_major(position, extents);
  return reshape(positions_along(graph, planes, 0, 3) * dim_value(graph, product(extents)) + position, maxima.dims());
}

Values import_max_pool(const OnnxNode& node) {
  const Value x = node.input(0);
  const Window window = with_ceil_mode(node, read_pool_window(node));
  const Value maxima = channels_first(pool(channels_last(x), window, Combiner::kMax));
  return {maxima, node.wants_output(1) ? max_pool_indices(node, x, maxima, window) : Value()};
}

/// What each sum is divided by. Padding that only ceil_mode added never counts.
Operand averaged_counts(const OnnxNode& node, Value image, const Window& declared, Window window) {
  Dims dims = image.dims();
  dims.front() = dims.back() = 1;
  if (node.flag("count_include_pad")) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      dims[axis + 1] += declared.pads_before[axis] + declared.pads_after[axis];
      window.pads_before[axis] = 0;
      window.pads_after[axis] += -declared.pads_after[axis];
    }
  }
  const Dims none(window.rank(), 0);
  if (window.pads_before == none && window.pads_after == none) return product(to_dims(window.size)).value();
  return pool(full(node.graph(), {compute_type(image.dtype()), dims}, 1), window, Combiner::kSum);
}

Values import_average_pool(const OnnxNode& node) {
  const Window declared = read_pool_window(node);
  const Window window = with_ceil_mode(node, declared);
  const Value image = channels_last(node.input(0));
  const Value sums = pool(image, window, Combiner::kSum);
  return {channels_first(stored_like(sums / averaged_counts(node, image, declared, window), image))};
}

/// The p-norm, where `add_up` says which elements it is taken over.
template <class AddUp>
Value lp_norm(const OnnxNode& node, Value x, AddUp add_up) {
  const auto p = static_cast<double>(node.positive_integer("p", 2));
  return stored_like(pow(add_up(pow(abs(widened(x)), p)), 1 / p), x);
}

Values import_lp_pool(const OnnxNode& node) {
  const Window window = with_ceil_mode(node, read_pool_window(node));
  const auto add_up = [&](Value powers) { return pool(powers, window, Combiner::kSum); };
  return {channels_first(lp_norm(node, channels_last(node.input(0)), add_up))};
}

template <Combiner kCombiner>
Values import_global_pool(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  return {reduce(x, axis_range(2, x.rank()), kCombiner)};
}

Values import_global_lp_pool(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  return {lp_norm(node, x, [&](Value powers) { return reduce(powers, axis_range(2, x.rank()), Combiner::kSum); })};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "AveragePool", .since = 7, .lower = import_average_pool},
    {.name = "GlobalAveragePool", .since = 1, .lower = import_global_pool<Combiner::kMean>},
    {.name = "GlobalLpPool", .since = 2, .lower = import_global_lp_pool},
    {.name = "GlobalMaxPool", .since = 1, .lower = import_global_pool<Combiner::kMax>},
    {.name = "LpPool", .since = 2, .lower = import_lp_pool},
    {.name = "MaxPool", .since = 1, .lower = import_max_pool},
};

}  // namespace

OperatorTable pooling_operators() { return kOperators; }

}  // namespace camshaft
