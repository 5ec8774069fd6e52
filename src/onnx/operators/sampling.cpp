// Operators that read an image at computed coordinates.
#include "onnx/operators/attention_parts.h"
#include "onnx/operators/interpolation.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

enum class Padding : uint8_t { kZeros, kBorder, kReflection };
using Interpolation = Taps (*)(Value coordinate);

/// A whole position, mirrored into the image about its outer pixels' centres or, if not aligned, their edges.
Value reflect(Value position, const Dim& extent, bool align_corners) {
  const auto number = [&](const Dim& dim) { return number_of(position.graph(), dim, position.dtype()); };
  const Dim period = align_corners ? max(extent * 2 - 2, 1) : extent * 2;
  const Value phase = mod(position, number(period));
  return min(phase, number(align_corners ? period : period - 1) - phase);
}

/// The taps along one axis, for grid coordinates that span the image from -1 to 1.
Taps grid_taps(const OnnxNode& node, Value normalized, const Dim& extent, Interpolation mode, Padding padding) {
  const bool align_corners = node.flag("align_corners");
  const Value size = number_of(node.graph(), extent, normalized.dtype());
  const Value coordinate =
      align_corners ? (normalized + 1.0) * 0.5 * (size - 1.0) : ((normalized + 1.0) * size - 1.0) * 0.5;
  Taps taps = mode(coordinate);
  if (padding == Padding::kZeros) return zero_outside(taps, extent);
  if (padding == Padding::kReflection) {
    for (Tap& tap : taps) tap.position = reflect(tap.position, extent, align_corners);
  }
  return taps;
}

Value grid_sample(const OnnxNode& node, Interpolation mode, Padding padding) {
  const Value x = node.input_of_min_rank(0, 3);
  const int spatial = x.rank() - 2;
  Dims grid_dims = node.input_of_rank(1, x.rank()).dims();
  grid_dims.front() = x.dim(0);
  grid_dims.back() = spatial;
  const DType dtype = compute_type(x.dtype() == DType::kFloat64 ? x.dtype() : float_input(node, 1).dtype());
  const Value grid = cast(input_with_dims(node, 1, grid_dims), dtype);

  std::vector<Taps> taps;
  for (int axis = 0; axis < spatial; ++axis) {
    taps.push_back(grid_taps(node, pick(grid, -1, spatial - 1 - axis), x.dim(2 + axis), mode, padding));
  }
  const bool only_copies = !taps.front().front().weight;
  const Value image = only_copies ? channels_last(x) : cast(channels_last(x), dtype);
  const Values batch{positions_along(node.graph(), x.dim(0), 0, spatial + 1)};
  const Value samples = only_copies ? interpolate(image, batch, taps) : interpolate_at_once(image, batch, taps);
  return channels_first(cast(samples, x.dtype()));
}

Values import_grid_sample(const OnnxNode& node) {
  const auto mode = node.choice<Interpolation>("mode", {{"linear", stacked_linear_taps},
                                                        {"bilinear", stacked_linear_taps},
                                                        {"nearest", nearest_taps},
                                                        {"cubic", cubic_taps},
                                                        {"bicubic", cubic_taps}});
  const auto padding = node.choice<Padding>(
      "padding_mode", {{"zeros", Padding::kZeros}, {"border", Padding::kBorder}, {"reflection", Padding::kReflection}});
  return {grid_sample(node, mode, padding)};
}

/// MMDeploy's and MMCV's, which numbers the modes as PyTorch does.
Values import_grid_sampler(const OnnxNode& node) {
  const auto mode =
      numbered_choice<Interpolation>(node, "interpolation_mode", 0, {stacked_linear_taps, nearest_taps, cubic_taps});
  return {grid_sample(
      node, mode, numbered_choice(node, "padding_mode", 0, {Padding::kZeros, Padding::kBorder, Padding::kReflection}))};
}

Values import_affine_grid(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Dims size = node.input_as_dims(1, {0, kMaxExtent});
  const int spatial = static_cast<int>(size.size()) - 2;
  if (spatial < 1) node.fail({.cause = "the size input does not hold a batch, channels and spatial extents"});
  const Value theta = widened(input_with_dims(node, 0, {size[0], spatial, spatial + 1}));
  // A line of the grid is one axis, with each place's coordinates side by side, since an axis of those alone is short.
  const Dims line{size[0], size.back(), spatial};
  Dims line_dims(spatial + 1, 1);
  line_dims.front() = size[0];
  line_dims.back() = size.back() * spatial;
  const auto column = [&](int number) { return unsqueeze(pick(theta, 2, number), 1); };
  const auto base = [&](int number, int axis, int rank) {
    const Dim& extent = size[spatial + 1 - number];
    const Value count = number_of(graph, extent, theta.dtype());
    const Value twice = positions_along(graph, extent, axis, rank, theta.dtype()) * 2.0;
    return (node.flag("align_corners") ? twice / max(count - 1.0, 1.0) : (twice + 1.0) / count) - 1.0;
  };

  // The outer axes come first, so that only the last sum is of the grid's full size.
  Value grid = reshape(column(spatial) + column(0) * base(0, 1, 3), line_dims);
  for (int axis = 1; axis < spatial; ++axis)
    grid = grid + reshape(broadcast(column(spatial - axis), line), line_dims) * base(spatial - axis, axis, spatial + 1);
  Dims dims(size.begin() + 1, size.end());
  dims.front() = size[0];
  dims.emplace_back(spatial);
  return {stored_like(reshape(grid, dims), node.input(0))};
}

/// Fails unless every level lies within the values, where the levels' shapes are known.
void require_levels_within(const OnnxNode& node, Value shapes, Value starts, const Dim& length) {
  const std::optional<Dims> extents = known_contents(shapes);
  const std::optional<Dims> firsts = known_contents(starts);
  if (!extents || !firsts) return;
  for (size_t level = 0; level < firsts->size(); ++level) {
    const Dim& first = (*firsts)[level];
    node.require(
        both(at_least_zero(first), less_equal(first + (*extents)[2 * level] * (*extents)[2 * level + 1], length)),
        {.cause = fmt::format("level {} does not lie within the values", level),
         .remedy = "check the levels' shapes and start indices against axis 1 of input 0"});
  }
}

/// Multi-scale deformable attention, as [batch, queries, heads, head size]: a weighted sum of bilinear samples from the
/// levels of a pyramid, which lie end to end along axis 1 of the values.
Value deformable_attention(const OnnxNode& node) {
  Graph& graph = node.graph();
  const auto [batch, length, heads, head_size] = node.input_dims<4>(0);
  const Value image = widened(float_input(node, 0));
  const std::array<Dim, 6> given = node.input_dims<6>(3);
  const Dim& levels = given[3];
  const Value shapes = cast(input_with_dims(node, 1, {levels, 2}), DType::kInt64);
  const Value starts = cast(input_with_dims(node, 2, {levels}), DType::kInt64);
  const Value locations = cast(input_with_dims(node, 3, {batch, given[1], heads, levels, given[4], 2}), image.dtype());
  const Value weights = cast(input_with_dims(node, 4, {batch, given[1], heads, levels, given[4]}), image.dtype());
  require_levels_within(node, shapes, starts, length);

  const auto per_level = [](Value vector) { return along_axis(vector, 3, 5); };
  const auto taps_along = [&](int axis) {
    const Value extent = cast(per_level(pick(shapes, 1, axis)), image.dtype());
    return zero_outside(linear_taps(pick(locations, -1, 1 - axis) * extent - 0.5), extent);
  };
  const Taps rows = taps_along(0);
  const Taps taps = flattened_taps(rows, taps_along(1), per_level(starts), per_level(pick(shapes, 1, 1)));
  const WeightedIndices pixels = tap_table(taps, length, weights.dims());

  // The pyramid is an image with a row for each pixel and a column for each head.
  const Dims by_head{batch * given[1] * heads, 1, levels * given[4] * std::ssize(taps)};
  const Dims queries{batch, given[1], heads};
  const auto of_each_head = [&](int axis) { return reshape(iota(graph, queries, axis), {by_head[0], 1, 1}); };
  const Value sums =
      sample(image, reshape(of_each_head(0), {by_head[0]}),
             {reshape(pixels.indices, by_head), reshape(pixels.weights * unsqueeze(weights, -1), by_head)},
             {of_each_head(2), full(graph, {image.dtype(), {by_head[0], 1, 1}}, 1)});
  return stored_like(reshape(sums, {batch, given[1], heads, head_size}), node.input(0));
}

Values import_deformable_attention(const OnnxNode& node) { return {deformable_attention(node)}; }

Values import_mmcv_deformable_attention(const OnnxNode& node) { return {merge_heads(deformable_attention(node))}; }

constexpr OnnxOperator kOperators[] = {
    {.name = "AffineGrid", .since = 20, .lower = import_affine_grid},
    {.name = "GridSample", .since = 16, .lower = import_grid_sample},
    {.name = "GridSample", .lower = import_grid_sample, .domain = kMicrosoftDomain},
    {.name = "grid_sampler", .lower = import_grid_sampler, .domain = kAnyDomain},
    {.name = "MMCVMultiScaleDeformableAttention", .lower = import_mmcv_deformable_attention, .domain = kAnyDomain},
    {.name = "MultiscaleDeformableAttnPlugin_TRT", .lower = import_deformable_attention, .domain = kAnyDomain},
};

}  // namespace

OperatorTable sampling_operators() { return kOperators; }

}  // namespace camshaft
