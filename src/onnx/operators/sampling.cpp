// Operators that read an image at computed coordinates.
#include <limits>

#include "base/axis_range.h"
#include "onnx/operators/interpolation.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

enum class Padding : uint8_t { kZeros, kBorder, kReflection };

/// A whole position, mirrored into the image about its outer pixels' centres or, if not aligned, their edges.
Value reflect(Value position, const Dim& extent, bool align_corners) {
  const auto number = [&](const Dim& dim) { return number_of(position.graph(), dim, position.dtype()); };
  const Dim period = align_corners ? max(extent * 2 - 2, 1) : extent * 2;
  const Value phase = mod(position, number(period));
  return min(phase, number(align_corners ? period : period - 1) - phase);
}

/// The taps along one axis, for grid coordinates that span the image from -1 to 1.
Taps grid_taps(const OnnxNode& node, Value normalized, const Dim& extent) {
  const bool align_corners = node.flag("align_corners");
  const Value size = number_of(node.graph(), extent, normalized.dtype());
  const Value coordinate =
      align_corners ? (normalized + 1.0) * 0.5 * (size - 1.0) : ((normalized + 1.0) * size - 1.0) * 0.5;
  Taps taps = node.choice<Taps (*)(Value)>("mode", {{"linear", linear_taps},
                                                    {"bilinear", linear_taps},
                                                    {"nearest", nearest_taps},
                                                    {"cubic", cubic_taps},
                                                    {"bicubic", cubic_taps}})(coordinate);
  const auto padding = node.choice<Padding>(
      "padding_mode", {{"zeros", Padding::kZeros}, {"border", Padding::kBorder}, {"reflection", Padding::kReflection}});
  if (padding == Padding::kZeros) return zero_outside(taps, extent);
  if (padding == Padding::kReflection) {
    for (Tap& tap : taps) tap.position = reflect(tap.position, extent, align_corners);
  }
  return taps;
}

Values import_grid_sample(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 3);
  const int spatial = x.rank() - 2;
  Dims grid_dims = node.input_of_rank(1, x.rank()).dims();
  grid_dims.front() = x.dim(0);
  grid_dims.back() = spatial;
  const DType dtype = compute_type(x.dtype() == DType::kFloat64 ? x.dtype() : float_input(node, 1).dtype());
  const Value grid = cast(input_with_dims(node, 1, grid_dims), dtype);

  std::vector<Taps> taps;
  for (int axis = 0; axis < spatial; ++axis) {
    taps.push_back(grid_taps(node, pick(grid, -1, spatial - 1 - axis), x.dim(2 + axis)));
  }
  const bool only_copies = taps.front().size() == 1;
  const Value image = only_copies ? channels_last(x) : cast(channels_last(x), dtype);
  const Value samples = interpolate(image, {positions_along(node.graph(), x.dim(0), 0, spatial + 1)}, taps);
  return {channels_first(cast(samples, x.dtype()))};
}

Values import_affine_grid(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Dims size = node.input_as_dims(1, {0, kMaxExtent});
  const int spatial = static_cast<int>(size.size()) - 2;
  if (spatial < 1) node.fail({.cause = "the size input does not hold a batch, channels and spatial extents"});
  const Value theta = widened(input_with_dims(node, 0, {size[0], spatial, spatial + 1}));
  Dims column_dims(spatial + 2, 1);
  column_dims.front() = size[0];
  column_dims.back() = spatial;

  Value grid;
  for (int column = 0; column < spatial; ++column) {
    const int axis = spatial - column;
    const Value count = number_of(graph, size[1 + axis], theta.dtype());
    const Value twice = positions_along(graph, size[1 + axis], axis, spatial + 2, theta.dtype()) * 2.0;
    const Value base = (node.flag("align_corners") ? twice / max(count - 1.0, 1.0) : (twice + 1.0) / count) - 1.0;
    const Value term = reshape(pick(theta, 2, column), column_dims) * base;
    grid = grid ? grid + term : term;
  }
  return {stored_like(grid + reshape(pick(theta, 2, spatial), column_dims), node.input(0))};
}

// The pooling of regions works on [region, bin row, bin column, row in the bin, column in the bin]. A reduce evaluates
// its operand on the fly, so that is never stored. Where regions need different numbers of samples, each takes as many
// as the largest, and masks the rest.
constexpr int kRegionRank = 5;

Value per_region(Value vector) { return along_axis(vector, 0, kRegionRank); }

/// The largest of some counts, once they have been computed.
Dim read_largest(Value counts) {
  constexpr int64_t kMostSamples = 1 << 20;
  const Value largest =
      reduce(max(cast(counts, DType::kInt64), 0), axis_range(0, counts.rank()), Combiner::kMax, false);
  return read_dims(max(largest, 0), {0, kMostSamples}, "samples_per_bin").front();
}

/// RoiAlign's samples along the rows (axis 0) or the columns (axis 1).
struct AlignedSamples {
  Taps taps;
  Value count;  ///< In each of a region's bins.
  Value used;

  AlignedSamples(const OnnxNode& node, Value rois, int axis) {
    Graph& graph = node.graph();
    const int64_t bins = node.positive_integer(axis == 0 ? "output_height" : "output_width", 1);
    const bool half_pixel =
        node.opset() >= 16 &&
        node.choice<bool>("coordinate_transformation_mode", {{"half_pixel", true}, {"output_half_pixel", false}});
    const auto edge = [&](int column) {
      return per_region(pick(rois, 1, column)) * node.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0.0);
    };
    const Value start = edge(1 - axis);
    const Value size = edge(3 - axis) - start;
    const Value bin_size = (half_pixel ? size : max(size, 1.0)) / bins;

    const int64_t ratio = node.integer("sampling_ratio", 0);
    count = ratio > 0 ? integer_scalar(graph, rois.dtype(), ratio) : max(ceil(bin_size), 0.0);
    const Value sample =
        positions_along(graph, ratio > 0 ? ratio : read_largest(count), 3 + axis, kRegionRank, rois.dtype());
    used = less(sample, count);
    const Value coordinate = start + positions_along(graph, bins, 1 + axis, kRegionRank, rois.dtype()) * bin_size +
                             (sample + 0.5) * bin_size / count;

    // A sample up to one pixel outside the image takes the border's value, and one further out is zero.
    const Value extent = number_of(graph, node.input(0).dim(2 + axis), rois.dtype());
    const Value counts = used & less_equal(-1.0, coordinate) & less_equal(coordinate, extent);
    taps = linear_taps(clamp(coordinate, 0.0, extent - 1.0));
    for (Tap& tap : taps) tap.counts = counts;
  }
};

Values import_roi_align(const OnnxNode& node) {
  const Value x = node.input_of_rank(0, 4);
  const Value image = widened(channels_last(float_input(node, 0)));
  const Dim regions = node.input_dims<2>(1)[0];
  const Value rois = cast(input_with_dims(node, 1, {regions, 4}), image.dtype());
  const Value batch = per_region(cast(input_with_dims(node, 2, {regions}), DType::kInt64));
  const AlignedSamples rows(node, rois, 0);
  const AlignedSamples columns(node, rois, 1);
  const Value count = unsqueeze(rows.count * columns.count, -1);

  Value pooled;
  if (node.choice<bool>("mode", {{"avg", true}, {"max", false}})) {
    pooled = reduce(interpolate(image, {batch}, {rows.taps, columns.taps}), {3, 4}, Combiner::kSum) / max(count, 1.0);
  } else {
    // ONNX takes the largest of a sample's four weighted pixels, and not their sum.
    Value largest;
    for (const Value& pixel : weighted_pixels(image, {batch}, {rows.taps, columns.taps})) {
      largest = largest ? max(largest, pixel) : pixel;
    }
    const Value samples = select(unsqueeze(rows.used & columns.used, -1), largest, kLowest);
    pooled = select(less(0.0, count), reduce(samples, {3, 4}, Combiner::kMax), 0.0);
  }
  return {stored_like(channels_first(squeeze(squeeze(pooled, 4), 3)), x)};
}

/// The whole pixels in MaxRoiPool's bins, along the rows (axis 0) or the columns (axis 1).
struct BinPixels {
  Taps taps;
  Value is_empty;

  BinPixels(const OnnxNode& node, Value rois, int axis, int64_t bins) {
    Graph& graph = node.graph();
    const auto edge = [&](int column) {  // Rounded half away from zero.
      const Value scaled = per_region(pick(rois, 1, column)) * node.real("spatial_scale", 1);
      return map(ScalarFunction::kSign, {scaled}) * floor(abs(scaled) + 0.5);
    };
    const Value start = edge(2 - axis);
    const Value bin_size = max(edge(4 - axis) - start + 1.0, 1.0) / bins;
    const Value bin = positions_along(graph, bins, 1 + axis, kRegionRank, rois.dtype());
    const Value extent = number_of(graph, node.input(0).dim(2 + axis), rois.dtype());
    const Value first = clamp(start + floor(bin * bin_size), 0.0, extent);
    const Value end = clamp(start + ceil((bin + 1.0) * bin_size), 0.0, extent);
    // A short bin repeats its last pixel, which leaves its maximum as it is.
    const Value offset = positions_along(graph, read_largest(end - first), 3 + axis, kRegionRank, rois.dtype());
    taps = {{.position = min(first + offset, end - 1.0)}};
    is_empty = less_equal(end, first);
  }
};

Values import_max_roi_pool(const OnnxNode& node) {
  node.input_of_rank(0, 4);
  const Value x = float_input(node, 0);
  const Value rois = cast(input_with_dims(node, 1, {node.input_dims<2>(1)[0], 5}), compute_type(x.dtype()));
  const Ints bins = node.ints("pooled_shape");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) node.fail({.cause = "pooled_shape is not two positive numbers"});
  const BinPixels rows(node, rois, 0, bins[0]);
  const BinPixels columns(node, rois, 1, bins[1]);
  const Value batch = per_region(cast(pick(rois, 1, 0), DType::kInt64));
  const Value largest =
      reduce(interpolate(channels_last(x), {batch}, {rows.taps, columns.taps}), {3, 4}, Combiner::kMax);
  const Value pooled = select(unsqueeze(rows.is_empty | columns.is_empty, -1), 0.0, largest);
  return {stored_like(channels_first(squeeze(squeeze(pooled, 4), 3)), x)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "AffineGrid", .since = 20, .lower = import_affine_grid},
    {.name = "GridSample", .since = 16, .lower = import_grid_sample},
    {.name = "MaxRoiPool", .since = 1, .lower = import_max_roi_pool},
    {.name = "RoiAlign", .since = 10, .lower = import_roi_align},
};

}  // namespace

OperatorTable sampling_operators() { return kOperators; }

}  // namespace camshaft
