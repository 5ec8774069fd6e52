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

/// On each spatial axis, the input position of the `tap`-th element of each window. `tap` is [batch, channels,
/// taps, output...], or broadcasts to that.
Values tap_positions(const Window& window, const Dims& output_dims, Value tap) {
  Graph& graph = tap.graph();
  Values positions(window.rank());
  for (int axis = window.rank() - 1; axis >= 0; --axis) {
    const Value start =
        iota(graph, output_dims[axis + 2]) * window.strides[axis] - dim_value(graph, window.pads_before[axis]);
    positions[axis] = along_axis(start, axis, window.rank()) + mod(tap, window.size[axis]) * window.dilations[axis];
    tap = tap / window.size[axis];
  }
  return positions;
}

/// Which element of each window is the first to hold its maximum.
Value winning_taps(Value x, Value maxima, const Window& window) {
  const Dim tap_count = product(to_dims(window.size));
  const Value taps = along_axis(iota(x.graph(), tap_count), 0, window.rank() + 1);
  Values positions = tap_positions(window, maxima.dims(), taps);
  Value is_inside = scalar(x.graph(), DType::kBool, 1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Value clamped = clamp(positions[axis], 0, dim_value(x.graph(), x.dim(axis + 2) - 1));
    is_inside = is_inside & equal(clamped, positions[axis]);
    positions[axis] = clamped;
  }
  const Value candidates = gather(x, 2, positions);
  const Value wins = equal(candidates, unsqueeze(maxima, 2)) | ~equal(candidates, candidates);
  return reduce(select(is_inside & wins, taps, tap_count.value() - 1), {2}, Combiner::kMin);
}

Value max_pool_indices(const OnnxNode& node, Value x, Value maxima, const Window& window) {
  Graph& graph = node.graph();
  const Values positions = tap_positions(window, maxima.dims(), winning_taps(x, maxima, window));
  Dims planes(x.rank() + 1, 1);
  std::copy_n(x.dims().begin(), 2, planes.begin());
  Value index = reshape(iota(graph, product(planes)), planes);
  Ints order = axis_range(0, window.rank());
  if (node.flag("storage_order")) std::ranges::reverse(order);
  for (const int64_t axis : order) index = index * dim_value(graph, x.dims()[axis + 2]) + positions[axis];
  return squeeze(index, 2);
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
