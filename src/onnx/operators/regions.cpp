// Operators that pool regions of interest.
#include <cmath>
#include <limits>

#include "ir/composites.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/interpolation.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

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

/// How regions are cut into bins along one axis, in pixels.
struct Bins {
  int64_t count;
  Value start;
  Value size;
  Value samples;               ///< In each bin, unless there is a positive sampling ratio.
  double sample_offset = 0.5;  ///< Of each sample within its share of a bin.
  double reach = 1;  ///< A sample this far outside the image takes the border's value. One further out is zero.
};

/// RoiAlign's bins along the rows (axis 0) or the columns (axis 1), for regions given as (x, y, x, y).
Bins aligned_bins(const OnnxNode& node, Value rois, int axis, Operand scale, bool half_pixel, int64_t default_count) {
  const int64_t count = node.positive_integer(axis == 0 ? "output_height" : "output_width", default_count);
  const auto edge = [&](int column) { return per_region(pick(rois, 1, column)) * scale - (half_pixel ? 0.5 : 0.0); };
  const Value start = edge(1 - axis);
  const Value length = edge(3 - axis) - start;
  const Value size = (half_pixel ? length : max(length, 1.0)) / count;
  return {.count = count, .start = start, .size = size, .samples = max(ceil(size), 0.0)};
}

/// The samples in bins along the rows (axis 0) or the columns (axis 1) of an image of `extent`.
struct AlignedSamples {
  Taps taps;
  Value count;  ///< In each of a region's bins.
  Value used;

  AlignedSamples(Graph& graph, const Bins& bins, int axis, Value extent, int64_t ratio) {
    const DType dtype = bins.start.dtype();
    count = ratio > 0 ? integer_scalar(graph, dtype, ratio) : bins.samples;
    const Value sample = positions_along(graph, ratio > 0 ? ratio : read_largest(count), 3 + axis, kRegionRank, dtype);
    used = less(sample, count);
    const Value coordinate = bins.start + positions_along(graph, bins.count, 1 + axis, kRegionRank, dtype) * bins.size +
                             (sample + bins.sample_offset) * bins.size / count;
    const Value counts = used & less_equal(-bins.reach, coordinate) & less_equal(coordinate, extent + (bins.reach - 1));
    taps = linear_taps(clamp(coordinate, 0.0, extent - 1.0));
    for (Tap& tap : taps) tap.counts = counts;
  }
};

/// ONNX's maximum is over each sample's four weighted pixels, and MMCV's is over their sums.
enum class Pooling : uint8_t { kAverage, kLargestPixel, kLargestSample };

/// A bin's taps as [region, bin, tap], which weigh its samples equally.
WeightedIndices averaging_taps(const AlignedSamples& samples, int axis, const Dim& extent) {
  const Tap& lower = samples.taps.at(0);
  const Tap& upper = samples.taps.at(1);
  Graph& graph = samples.count.graph();
  const Value is_lower = equal(iota(graph, 2), 0);
  const auto table = [&](Value of_lower, Value of_upper) {
    const Value both =
        select(unsqueeze(lower.counts, -1), select(is_lower, unsqueeze(of_lower, -1), unsqueeze(of_upper, -1)), 0.0);
    return reshape(both, {both.dim(0), both.dim(1 + axis), both.dim(3 + axis) * 2});
  };
  const Value positions = table(lower.position, upper.position);
  return {cast(min(positions, number_of(graph, extent - 1, positions.dtype())), DType::kInt64),
          table(lower.weight / samples.count, upper.weight / samples.count)};
}

/// [region, channel, bin row, bin column]. `image` is channels-last, and `batch` holds each region's.
Value pool_samples(Value image, Value batch, const AlignedSamples& rows, const AlignedSamples& columns,
                   Pooling pooling) {
  if (pooling == Pooling::kAverage) {
    return channels_first(sample(image, reshape(batch, {batch.element_count()}), averaging_taps(rows, 0, image.dim(1)),
                                 averaging_taps(columns, 1, image.dim(2))));
  }
  Value samples;
  for (const Value& pixel : weighted_pixels(image, {per_region(batch)}, {rows.taps, columns.taps})) {
    samples = !samples ? pixel : pooling == Pooling::kLargestPixel ? max(samples, pixel) : samples + pixel;
  }
  samples = select(unsqueeze(rows.used & columns.used, -1), samples, kLowest);
  const Value has_samples = less(0.0, unsqueeze(rows.count * columns.count, -1));
  return channels_first(squeeze(squeeze(select(has_samples, reduce(samples, {3, 4}, Combiner::kMax), 0.0), 4), 3));
}

/// An input with a row of `width` numbers for each region, in the type that arithmetic with the image uses.
Value region_rows(const OnnxNode& node, int position, int64_t width, int image_position) {
  return cast(input_with_dims(node, position, {node.input_dims<2>(position)[0], width}),
              compute_type(float_input(node, image_position).dtype()));
}

Value roi_align(const OnnxNode& node, Value rois, Value batch, bool half_pixel, Pooling pooling,
                int64_t default_bins = 1) {
  const Value x = node.input_of_rank(0, 4);
  const auto samples_along = [&](int axis) {
    const Bins bins = aligned_bins(node, rois, axis, node.real("spatial_scale", 1), half_pixel, default_bins);
    const Value extent = number_of(node.graph(), x.dim(2 + axis), rois.dtype());
    return AlignedSamples(node.graph(), bins, axis, extent, node.integer("sampling_ratio", 0));
  };
  const AlignedSamples rows = samples_along(0);
  const AlignedSamples columns = samples_along(1);
  return stored_like(pool_samples(widened(channels_last(x)), cast(batch, DType::kInt64), rows, columns, pooling), x);
}

Values import_roi_align(const OnnxNode& node) {
  const Value rois = region_rows(node, 1, 4, 0);
  const bool half_pixel = node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                                  {{"half_pixel", true}, {"output_half_pixel", false}});
  return {roi_align(node, rois, input_with_dims(node, 2, {rois.dim(0)}), half_pixel,
                    node.choice<Pooling>("mode", {{"avg", Pooling::kAverage}, {"max", Pooling::kLargestPixel}}))};
}

Values import_roi_align_plugin(const OnnxNode& node) {
  const Value rois = region_rows(node, 1, 4, 0);
  return {roi_align(node, rois, input_with_dims(node, 2, {rois.dim(0)}),
                    numbered_choice(node, "coordinate_transformation_mode", 1, {false, true}),
                    numbered_choice(node, "mode", 1, {Pooling::kLargestPixel, Pooling::kAverage}))};
}

constexpr int64_t kDefaultPluginBins = 7;

Values import_mmcv_roi_align(const OnnxNode& node) {
  const Value rois = region_rows(node, 1, 5, 0);
  return {roi_align(node, slice_axis(rois, 1, 1, 4), pick(rois, 1, 0), node.flag("aligned", true),
                    node.choice<Pooling>("mode", {{"avg", Pooling::kAverage}, {"max", Pooling::kLargestSample}}),
                    kDefaultPluginBins)};
}

/// The feature maps from input 1 on, with one of them chosen for each region. They are stacked one below another, so
/// that a region is sampled once and not on every level, and its rows and columns are still indexed apart.
class Pyramid {
 public:
  Pyramid(const OnnxNode& node, Value levels) : node_(node), levels_(levels) {
    const std::array<Dim, 4> finest = node.input_dims<4>(1);
    Values maps;
    Dim total_height = 0;
    Dim widest = 0;
    for (int position = 1; position < node.input_count(); ++position) {
      const auto [batch, channels, height, width] = node.input_dims<4>(position);
      const Value map = input_with_dims(node, position, {finest[0], finest[1], height, width});
      maps.push_back(channels_last(widened(map)));
      starts_.push_back(std::exchange(total_height, total_height + height));
      widest = max(widest, width);
      extents_[0].push_back(height);
      extents_[1].push_back(width);
    }
    for (Value& map : maps) map = resize_axis(map, 2, widest, 0.0);
    pixels_ = concat(maps, 1);
  }

  /// Each region's entry in a vector that has one for each level.
  Value of_level(Value vector) const { return per_region(gather(vector, 0, {levels_})); }
  Value extent(int axis) const { return cast(of_level(extents_[axis]), pixels_.dtype()); }

  Value pool(Value batch, AlignedSamples rows, AlignedSamples columns, Pooling pooling) const {
    for (Tap& tap : rows.taps)
      tap.position = min(tap.position, extent(0) - 1.0) + cast(of_level(starts_), pixels_.dtype());
    for (Tap& tap : columns.taps) tap.position = min(tap.position, extent(1) - 1.0);
    return stored_like(pool_samples(pixels_, batch, rows, columns, pooling), node_.input(1));
  }

 private:
  Value of_level(const Dims& dims) const { return of_level(dim_value(node_.graph(), dims, {std::ssize(dims)})); }

  const OnnxNode& node_;
  Value levels_;
  Value pixels_;
  Dims starts_;
  std::array<Dims, 2> extents_;
};

/// `first`, and then each number `factor` times the one before, with one for each level but the finest.
Value level_thresholds(const OnnxNode& node, DType dtype, double first, double factor) {
  std::vector<double> thresholds;
  for (int level = 1; level < node.input_count() - 1; ++level)
    thresholds.push_back(first * std::pow(factor, level - 1));
  return real_vector(node.graph(), dtype, thresholds);
}

Value count_in_rows(Value passes) { return reduce(cast(passes, DType::kInt64), {1}, Combiner::kSum, false); }

Values import_multi_level_roi_align(const OnnxNode& node) {
  const Value rois = region_rows(node, 0, 5, 1);
  std::vector<double> scales = node.reals("featmap_strides");
  // MMDetection's extractors may list more strides than they are given maps.
  scales.resize(std::min<size_t>(scales.size(), node.input_count() - 1));
  require_count(node, "featmap_strides", scales.size(), node.input_count() - 1);
  for (double& scale : scales) {
    if (scale <= 0) node.fail({.cause = "featmap_strides holds a number that is not positive"});
    scale = 1 / scale;
  }

  Value corners = slice_axis(rois, 1, 1, 4);
  const Value sides = slice_axis(corners, 1, 2, 2) - slice_axis(corners, 1, 0, 2);
  const Value size = sqrt(reduce(sides, {1}, Combiner::kProduct)) / node.positive_integer("finest_scale", 56) + 1e-6;
  const Pyramid pyramid(node, count_in_rows(less_equal(level_thresholds(node, rois.dtype(), 2, 2), size)));
  if (const double factor = node.real("roi_scale_factor", -1); factor > 0) {
    const Value growth = (sides + 1.0) * ((factor - 1) / 2);
    corners = corners + concat({-growth, growth}, 1);
  }

  const Value scale = pyramid.of_level(real_vector(node.graph(), rois.dtype(), scales));
  const auto samples_along = [&](int axis) {
    Bins bins = aligned_bins(node, corners, axis, scale, node.flag("aligned"), kDefaultPluginBins);
    bins.size = max(bins.size, 0.0);
    return AlignedSamples(node.graph(), bins, axis, pyramid.extent(axis), node.integer("sampling_ratio", 2));
  };
  const AlignedSamples rows = samples_along(0);
  // Exports from before there was a pool_mode averaged.
  return {pyramid.pool(cast(pick(rois, 1, 0), DType::kInt64), rows, samples_along(1),
                       numbered_choice(node, "pool_mode", 1, {Pooling::kLargestSample, Pooling::kAverage}))};
}

/// PyramidROIAlign's bins, for regions that span `length` from `start` in an image of size 1. The transforms are -1 for
/// TensorFlow's crop_and_resize, 0 for no shift, 1 for output_half_pixel and 2 for half_pixel.
Bins pyramid_bins(const OnnxNode& node, Value start, Value length, Value extent) {
  const int64_t count = node.positive_integer("pooled_size", kDefaultPluginBins);
  const int64_t transform = node.flag("legacy") ? -1 : node.integer("roi_coords_transform", 2);
  if (transform < -1 || transform > 2) node.fail({.cause = "roi_coords_transform is not -1, 0, 1 or 2"});
  const Value scale = transform == -1 ? extent - 1.0 : extent;
  return {.count = count,
          .start = start * scale - (transform == 2 ? 0.5 : 0.0),
          .size = length * scale / (transform == -1 ? std::max<int64_t>(count - 1, 1) : count),
          .samples = max(ceil(length * scale / count), 1.0),
          .sample_offset = transform > 0 ? 0.5 : 0.0,
          .reach = std::numeric_limits<double>::infinity()};
}

Values import_pyramid_roi_align(const OnnxNode& node) {
  Graph& graph = node.graph();
  const bool is_legacy = node.flag("legacy");  // It overrides all the attributes but pooled_size.
  const auto [batch, channels, height, width] = node.input_dims<4>(1);
  const Dim count = node.input_dims<3>(0)[1];
  const DType dtype = compute_type(float_input(node, 1).dtype());
  const Ints image = node.ints("image_size", {1024, 1024});
  if (image.size() != 2 || std::ranges::min(image) < 1) node.fail({.cause = "image_size is not two positive numbers"});
  const Value image_size = cast(int_vector(graph, image), dtype);

  Value corners = reshape(cast(input_with_dims(node, 0, {batch, count, 4}), dtype), {batch * count, 2, 2});
  if (!is_legacy && !node.flag("roi_coords_swap")) corners = reversed(corners, 2);
  corners = clamp(!is_legacy && node.flag("roi_coords_absolute", true) ? corners / image_size : corners, 0.0, 1.0);
  const Value starts = reduce(corners, {1}, Combiner::kMin, false);
  const Value sides = reduce(corners, {1}, Combiner::kMax, false) - starts;
  const Value area =
      reduce(!is_legacy && node.flag("roi_coords_plusone") ? sides + 1.0 / image_size : sides, {1}, Combiner::kProduct);
  constexpr double kLegacyFirstArea = 224.0 * 224 / 8 / (1024 * 1024);
  const double first_area = std::pow(static_cast<double>(node.positive_integer("fpn_scale", 224)) / 2, 2) /
                            static_cast<double>(image[0]) / static_cast<double>(image[1]);
  const Pyramid pyramid(
      node, count_in_rows(less(level_thresholds(node, dtype, is_legacy ? kLegacyFirstArea : first_area, 4), area)));

  const auto samples_along = [&](int axis) {
    const Value start = per_region(pick(starts, 1, axis));
    const Value extent = pyramid.extent(axis);
    const Bins bins = pyramid_bins(node, start, per_region(pick(sides, 1, axis)), extent);
    return AlignedSamples(graph, bins, axis, extent, is_legacy ? 1 : node.integer("sampling_ratio", 0));
  };
  const AlignedSamples rows = samples_along(0);
  const Value pooled = pyramid.pool(iota(graph, {batch, count}, 0), rows, samples_along(1), Pooling::kAverage);
  return {reshape(pooled, {batch, count, channels, pooled.dim(2), pooled.dim(3)})};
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
  const Value rois = region_rows(node, 1, 5, 0);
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
    {.name = "MaxRoiPool", .since = 1, .lower = import_max_roi_pool},
    {.name = "RoiAlign", .since = 10, .lower = import_roi_align},
    {.name = "MMCVMultiLevelRoiAlign", .lower = import_multi_level_roi_align, .domain = kAnyDomain},
    {.name = "MMCVRoiAlign", .lower = import_mmcv_roi_align, .domain = kAnyDomain},
    {.name = "PyramidROIAlign_TRT", .lower = import_pyramid_roi_align, .domain = kAnyDomain},
    {.name = "ROIAlign_TRT", .lower = import_roi_align_plugin, .domain = kAnyDomain},
};

}  // namespace

OperatorTable region_operators() { return kOperators; }

}  // namespace camshaft
