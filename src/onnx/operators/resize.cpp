// Resize and Upsample, one axis at a time. Coordinates are float32, as the scales are.
#include <cmath>

#include "onnx/operators/axes.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
enum class Mapping : uint8_t { kHalfPixel, kSymmetric, kPytorch, kAlignCorners, kAsymmetric, kTfNearest, kCrop };
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kByDirection };

struct Settings {
  Interpolation interpolation;
  Mapping mapping = Mapping::kAsymmetric;
  Rounding rounding = Rounding::kByDirection;
};

struct ResizedAxis {
  int axis = 0;
  Dim size;
  Value scale;
  int64_t whole_scale = 0;  ///< Zero unless the scale is known to be a whole number.
  Value crop_start;
  Value crop_end;
};

Settings settings_of(const OnnxNode& node) {
  Settings settings{node.choice<Interpolation>("mode", {{"nearest", Interpolation::kNearest},
                                                        {"linear", Interpolation::kLinear},
                                                        {"bilinear", Interpolation::kLinear},
                                                        {"cubic", Interpolation::kCubic}})};
  if (node.opset() < 11) return settings;
  settings.mapping =
      node.choice<Mapping>("coordinate_transformation_mode", {{"half_pixel", Mapping::kHalfPixel},
                                                              {"half_pixel_symmetric", Mapping::kSymmetric},
                                                              {"pytorch_half_pixel", Mapping::kPytorch},
                                                              {"align_corners", Mapping::kAlignCorners},
                                                              {"asymmetric", Mapping::kAsymmetric},
                                                              {"tf_half_pixel_for_nn", Mapping::kTfNearest},
                                                              {"tf_crop_and_resize", Mapping::kCrop}});
  settings.rounding = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                             {"round_prefer_ceil", Rounding::kHalfUp},
                                                             {"floor", Rounding::kDown},
                                                             {"ceil", Rounding::kUp}});
  return settings;
}

Value real_of(Graph& graph, const Dim& dim) { return cast(dim_value(graph, dim), DType::kFloat32); }

Dim floored(const OnnxNode& node, Value real) {
  return node.as_dims(cast(floor(real), DType::kInt64), kExtents).front();
}

std::optional<double> known_number(const OnnxNode& node, Value scalar) {
  const std::optional<Tensor> tensor = node.try_constant(scalar);
  return tensor ? std::optional(to_doubles(*tensor).front()) : std::nullopt;
}

ResizedAxis resized_by(const OnnxNode& node, int axis, Value scale) {
  const Dim& extent = node.input(0).dim(axis);
  node.scope().contents().note_extents({extent});
  const std::optional<double> number = known_number(node, scale);
  if (number && !(*number > 0 && *number < kMaxExtent)) node.fail({.cause = fmt::format("a scale is {}", *number)});
  if (number && *number == std::floor(*number)) {
    return {axis, extent * static_cast<int64_t>(*number), scale, static_cast<int64_t>(*number)};
  }
  return {axis, floored(node, real_of(node.graph(), extent) * scale), scale};
}

ResizedAxis resized_to(const OnnxNode& node, int axis, const Dim& size) {
  const Dim& extent = node.input(0).dim(axis);
  const Dim ratio = size == extent ? 1 : extent == 0 ? 0 : size / extent;
  if (ratio.is_constant() && ratio.value() > 0 && ratio * extent == size) {
    return {axis, size, real_of(node.graph(), ratio), ratio.value()};
  }
  return {axis, size, real_of(node.graph(), size) / real_of(node.graph(), extent)};
}

/// The scales, each as a scalar. Old exporters join constant ones for the batch and channels to computed ones.
Values scales_of(const OnnxNode& node, int position) {
  Values parts;
  if (node.has_attribute("scales")) {
    parts = {real_vector(node.graph(), DType::kFloat32, node.reals("scales"))};
  } else {
    const Value scales = node.input_of_rank(position, 1);
    node.needed_shape(position);
    const auto has_fixed_length = [](Value part) { return part.dim(0).is_constant(); };
    const bool is_joined =
        scales.op() == Op::kConcat && std::ranges::all_of(scales.node().operands(), has_fixed_length);
    if (!is_joined) node.needed_constant(position);
    parts = is_joined ? scales.node().operands() : Values{scales};
  }
  Values elements;
  for (const Value& part : parts) {
    for (int64_t i = 0; i < part.dim(0).value(); ++i) elements.push_back(cast(pick(part, 0, i), DType::kFloat32));
  }
  return elements;
}

/// Gives all the axes the smallest or the largest of their scales, if the node asks for that.
void keep_aspect_ratio(const OnnxNode& node, std::vector<ResizedAxis>& axes) {
  const auto choose = node.choice<std::optional<ScalarFunction>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", ScalarFunction::kMin}, {"not_smaller", ScalarFunction::kMax}});
  if (!choose || axes.empty()) return;
  Value scale = axes.front().scale;
  for (const ResizedAxis& resized : axes) scale = map(*choose, {scale, resized.scale});
  for (ResizedAxis& resized : axes) {
    resized = {resized.axis, floored(node, real_of(node.graph(), node.input(0).dim(resized.axis)) * scale + 0.5),
               scale};
  }
}

bool is_given(const OnnxNode& node, int position) {
  return node.has_input(position) && node.needed_extent(position, 0) != 0;
}

std::vector<ResizedAxis> resized_axes(const OnnxNode& node, const Settings& settings) {
  const int rank = node.input(0).rank();
  const Ints given = node.ints("axes", {});
  const Ints axes = given.empty() ? axis_range(0, rank) : resolve_axes(node, given, rank);
  std::vector<ResizedAxis> resized;
  if (is_given(node, 3)) {
    const Dims sizes = node.input_as_dims(3, kExtents);
    require_count(node, "sizes", sizes.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) resized.push_back(resized_to(node, static_cast<int>(axes[i]), sizes[i]));
    keep_aspect_ratio(node, resized);
  } else {
    const Values scales = scales_of(node, node.opset() < 11 ? 1 : 2);
    require_count(node, "scales", scales.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) resized.push_back(resized_by(node, static_cast<int>(axes[i]), scales[i]));
  }
  if (settings.mapping != Mapping::kCrop) return resized;
  const Value roi =
      with_dims(cast(node.input(1), DType::kFloat32), {2 * std::ssize(axes)},
                {.cause = "\"roi\" does not match the axes", .remedy = "give all the starts, then all the ends"});
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    resized[i].crop_start = pick(roi, 0, i);
    resized[i].crop_end = pick(roi, 0, std::ssize(axes) + i);
  }
  return resized;
}

/// Where in the input each output position lies.
Value source_coordinates(Mapping mapping, const ResizedAxis& resized, const Dim& extent) {
  Graph& graph = resized.scale.graph();
  const Value target = cast(iota(graph, resized.size), DType::kFloat32);
  const Value input_span = real_of(graph, extent - 1);
  const Value output_span = real_of(graph, max(resized.size - 1, 1));
  const Value has_several = dim_value(graph, {less(1, resized.size)}, {}, DType::kBool);
  const Value centered = (target + 0.5) / resized.scale - 0.5;
  switch (mapping) {
    case Mapping::kHalfPixel: return centered;
    case Mapping::kPytorch: return select(has_several, centered, 0.0);
    case Mapping::kAlignCorners: return target * input_span / output_span;
    case Mapping::kAsymmetric: return target / resized.scale;
    case Mapping::kTfNearest: return (target + 0.5) / resized.scale;
    case Mapping::kSymmetric: {
      const Value length = real_of(graph, extent);
      return length * 0.5 * (1.0 - real_of(graph, resized.size) / (resized.scale * length)) + centered;
    }
    case Mapping::kCrop: break;
  }
  const Value spread =
      resized.crop_start * input_span + target * (resized.crop_end - resized.crop_start) * input_span / output_span;
  return select(has_several, spread, (resized.crop_start + resized.crop_end) * 0.5 * input_span);
}

Value rounded(Value coordinates, Rounding rounding, Value scale) {
  switch (rounding) {
    case Rounding::kHalfDown: return ceil(coordinates - 0.5);
    case Rounding::kHalfUp: return floor(coordinates + 0.5);
    case Rounding::kDown: return floor(coordinates);
    case Rounding::kUp: return ceil(coordinates);
    case Rounding::kByDirection: break;
  }
  return select(less(scale, 1.0), ceil(coordinates), floor(coordinates));
}

/// Whether nearest resizing by a whole scale just repeats each element.
bool repeats_elements(const Settings& settings) {
  const bool rounds_down = settings.rounding == Rounding::kDown || settings.rounding == Rounding::kByDirection;
  const bool rounds_to_nearest = settings.rounding == Rounding::kHalfDown || settings.rounding == Rounding::kHalfUp;
  switch (settings.mapping) {
    case Mapping::kAsymmetric:
    case Mapping::kTfNearest: return rounds_down;
    case Mapping::kHalfPixel:
    case Mapping::kSymmetric:
    case Mapping::kPytorch: return rounds_to_nearest;
    default: return false;
  }
}

/// Resamples one axis of a tensor.
class Resampler {
 public:
  Resampler(const OnnxNode& node, const Settings& settings, const ResizedAxis& resized, Value x)
      : node_(node),
        settings_(settings),
        resized_(resized),
        x_(x),
        last_(dim_value(node.graph(), x.dim(resized.axis) - 1)),
        coordinates_(source_coordinates(settings.mapping, resized, x.dim(resized.axis))) {}

  Value resample() const {
    if (settings_.interpolation == Interpolation::kNearest) return nearest();
    return node_.flag("antialias") ? filtered() : interpolated();
  }

  /// Whether each output position lies within the input, shaped to broadcast with the output.
  Value is_inside() const {
    return spread(less_equal(0.0, coordinates_) & less_equal(coordinates_, cast(last_, DType::kFloat32)));
  }

 private:
  bool is_cubic() const { return settings_.interpolation == Interpolation::kCubic; }
  Value spread(Value vector) const { return along_axis(vector, resized_.axis, x_.rank()); }
  Value weight_for_input(Value weight) const { return cast(weight, compute_type(x_.dtype())); }
  /// Positions beyond the input read its edge.
  Value read(Value positions) const {
    return gather(x_, resized_.axis, {clamp(cast(positions, DType::kInt64), 0, last_)});
  }

  Value nearest() const {
    if (resized_.whole_scale == 0 || !repeats_elements(settings_)) {
      return read(rounded(coordinates_, settings_.rounding, resized_.scale));
    }
    return gather(x_, resized_.axis, {iota(node_.graph(), resized_.size) / resized_.whole_scale});
  }

  /// The triangle, or Keys' cubic.
  Value kernel(Value distance) const {
    if (!is_cubic()) return max(1.0 - distance, 0.0);
    const double a = node_.real("cubic_coeff_a", -0.75);
    const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1.0;
    const Value far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
    return select(less_equal(distance, 1.0), near, select(less(distance, 2.0), far, 0.0));
  }

  Value weights_at(Value positions, Value distances) const {
    const Value weights = kernel(abs(distances));
    if (!node_.flag("exclude_outside")) return weights;
    return select(less_equal(0.0, positions) & less_equal(positions, cast(last_, DType::kFloat32)), weights, 0.0);
  }

  /// A sum of two or four gathers, which a back end can fuse into one loop.
  Value interpolated() const {
    const int radius = is_cubic() ? 2 : 1;
    const Value base = floor(coordinates_);
    Values positions;
    Values weights;
    Value total;
    for (int offset = 1 - radius; offset <= radius; ++offset) {
      positions.push_back(offset == 0 ? base : base + offset);
      weights.push_back(weights_at(positions.back(), positions.back() - coordinates_));
      total = total ? total + weights.back() : weights.back();
    }
    Value sum;
    for (size_t tap = 0; tap < positions.size(); ++tap) {
      const Value weight = node_.flag("exclude_outside") ? weights[tap] / total : weights[tap];
      const Value term = read(positions[tap]) * spread(weight_for_input(weight));
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  /// Shrinking stretches the kernel, so the number of taps depends on the scale.
  Value filtered() const {
    Graph& graph = node_.graph();
    const Value squeeze_factor = min(resized_.scale, 1.0);
    const Dim radius = floored(
        node_, ceil((is_cubic() ? 2.0 : 1.0) / max(squeeze_factor, 1.0 / (cast(last_, DType::kFloat32) + 2.0) / 2.0)));
    const Value centers = unsqueeze(coordinates_, 1);
    const Value positions =
        floor(centers) + cast(iota(graph, 2 * radius) - dim_value(graph, radius - 1), DType::kFloat32);
    const Value weights = weights_at(positions, (positions - centers) * squeeze_factor);
    Dims dims(x_.rank() + 1, 1);
    dims[resized_.axis] = resized_.size;
    dims[resized_.axis + 1] = 2 * radius;
    const Value shares = reshape(weight_for_input(weights / reduce(weights, {1}, Combiner::kSum)), dims);
    return reduce(read(positions) * shares, {resized_.axis + 1}, Combiner::kSum, false);
  }

  const OnnxNode& node_;
  const Settings& settings_;
  const ResizedAxis& resized_;
  Value x_;
  Value last_;
  Value coordinates_;
};

bool changes_nothing(const OnnxNode& node, const Settings& settings, const ResizedAxis& resized) {
  if (resized.whole_scale != 1) return false;
  return settings.mapping != Mapping::kCrop ||
         (known_number(node, resized.crop_start) == 0 && known_number(node, resized.crop_end) == 1);
}

/// Interpolated values as integers: rounded, and kept from wrapping where a cubic overshoots.
Value saturated(Value y, DType dtype) {
  const int value_bits = bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  return cast(clamp(round(y), is_signed_integer(dtype) ? -limit : 0.0, std::floor(std::nextafter(limit, 0))), dtype);
}

Values import_resize(const OnnxNode& node) {
  const Value x = node.input(0);
  const Settings settings = settings_of(node);
  const bool blends_integers = settings.interpolation != Interpolation::kNearest && is_integer(x.dtype());
  Value y = blends_integers ? cast(x, size_of(x.dtype()) <= 2 ? DType::kFloat32 : DType::kFloat64) : x;
  Value is_inside;
  for (const ResizedAxis& resized : resized_axes(node, settings)) {
    if (changes_nothing(node, settings, resized)) continue;
    const Resampler resampler(node, settings, resized, y);
    y = resampler.resample();
    if (settings.mapping == Mapping::kCrop)
      is_inside = is_inside ? is_inside & resampler.is_inside() : resampler.is_inside();
  }
  if (is_inside) y = select(is_inside, y, node.real("extrapolation_value", 0));
  return {blends_integers ? saturated(y, x.dtype()) : stored_like(y, x)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Resize", .since = 10, .lower = import_resize},
    {.name = "Upsample", .since = 7, .lower = import_resize},
};

}  // namespace

OperatorTable resize_operators() { return kOperators; }

}  // namespace camshaft
