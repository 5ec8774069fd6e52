#include "onnx/operators/interpolation.h"

#include <numeric>

#include "onnx/operators/lowering.h"

namespace camshaft {
namespace {

/// Above this, a sample's formula would be too long to compile.
constexpr size_t kMostPixelsPerSample = 4096;

/// A choice of one tap on each of the first few axes.
struct Corner {
  Values indices;
  Value weight;
  Value counts;

  Corner extended(Value index, const Tap& tap) const {
    Corner longer = *this;
    longer.indices.push_back(index);
    if (tap.weight) longer.weight = weight ? weight * tap.weight : tap.weight;
    if (tap.counts) longer.counts = counts ? counts & tap.counts : tap.counts;
    return longer;
  }
};

Value last_position(Value like, const Dim& extent) { return number_of(like.graph(), extent - 1, like.dtype()); }

/// Taps from `first` pixels past the one below the coordinate, whose weights are polynomials of its fraction. There is
/// a row of coefficients for each power, highest first, and a column for each tap.
Taps polynomial_taps(Value coordinate, int first, const std::vector<std::vector<double>>& coefficients) {
  const auto per_tap = [&](const std::vector<double>& numbers) {
    return along_axis(real_vector(coordinate.graph(), coordinate.dtype(), numbers), 0, coordinate.rank() + 1);
  };
  std::vector<double> offsets(coefficients.front().size());
  std::iota(offsets.begin(), offsets.end(), first);
  const Value below = floor(coordinate);
  const Value fraction = coordinate - below;
  Value weight;
  for (const std::vector<double>& row : coefficients) weight = weight ? weight * fraction + per_tap(row) : per_tap(row);
  return {{.position = below + per_tap(offsets), .weight = weight, .is_stacked = true}};
}

Taps unstacked(const Taps& taps) {
  const Tap& all = taps.front();
  if (!all.is_stacked) return taps;
  Taps each;
  for (int64_t i = 0; i < all.position.dim(0).value(); ++i)
    each.push_back({pick(all.position, 0, i), pick(all.weight, 0, i), all.counts ? pick(all.counts, 0, i) : Value()});
  return each;
}

}  // namespace

Taps nearest_taps(Value coordinate) { return {{.position = round(coordinate)}}; }

Taps linear_taps(Value coordinate) {
  const Value below = floor(coordinate);
  const Value fraction = coordinate - below;
  return {{.position = below, .weight = 1.0 - fraction}, {.position = below + 1.0, .weight = fraction}};
}

Taps stacked_linear_taps(Value coordinate) { return polynomial_taps(coordinate, 0, {{-1, 1}, {1, 0}}); }

Taps cubic_taps(Value coordinate) {
  constexpr double kA = -0.75;
  return polynomial_taps(
      coordinate, -1,
      {{kA, kA + 2, -(kA + 2), -kA}, {-2 * kA, -(kA + 3), 2 * kA + 3, kA}, {kA, 0, -kA, 0}, {0, 1, 0, 0}});
}

Taps zero_outside(Taps taps, const Dim& extent) {
  for (Tap& tap : taps) {
    tap.counts = less_equal(0.0, tap.position) & less_equal(tap.position, last_position(tap.position, extent));
  }
  return taps;
}

Taps zero_outside(Taps taps, Value extent) {
  for (Tap& tap : taps) tap.counts = less_equal(0.0, tap.position) & less(tap.position, extent);
  return taps;
}

Taps flattened_taps(const Taps& rows, const Taps& columns, Value start, Value width) {
  const auto index = [](const Tap& tap) { return cast(select(tap.counts, tap.position, 0.0), DType::kInt64); };
  Taps taps;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      taps.push_back({.position = start + index(row) * width + index(column),
                      .weight = row.weight * column.weight,
                      .counts = row.counts & column.counts});
    }
  }
  return taps;
}

Values weighted_pixels(Value image, const Values& leading, const std::vector<Taps>& taps) {
  std::vector<Corner> corners{{.indices = leading}};
  for (const Taps& given : taps) {
    const Taps along_axis = unstacked(given);
    if (corners.size() * along_axis.size() > kMostPixelsPerSample) {
      image.graph().fail({.cause = fmt::format("each sample would draw on over {} pixels", kMostPixelsPerSample),
                          .remedy = "interpolate over fewer axes at a time"});
    }
    const Dim& extent = image.dim(static_cast<int>(corners.front().indices.size()));
    std::vector<Corner> longer;
    for (const Tap& tap : along_axis) {
      const Value index = cast(clamp(tap.position, 0.0, last_position(tap.position, extent)), DType::kInt64);
      for (const Corner& corner : corners) longer.push_back(corner.extended(index, tap));
    }
    corners = std::move(longer);
  }

  Values pixels;
  for (const Corner& corner : corners) {
    Value pixel = gather(image, 0, corner.indices);
    if (corner.weight) pixel = pixel * unsqueeze(corner.weight, -1);
    pixels.push_back(corner.counts ? select(unsqueeze(corner.counts, -1), pixel, 0) : pixel);
  }
  return pixels;
}

WeightedIndices tap_table(const Taps& taps, const Dim& extent, const Dims& dims) {
  Values indices;
  Values weights;
  for (const Tap& tap : taps) {
    const Value position = clamp(tap.position, 0.0, last_position(tap.position, extent));
    const auto as_planes = [&](Value x) {
      if (!tap.is_stacked) return unsqueeze(broadcast(x, dims), 0);
      Dims planes = dims;
      planes.insert(planes.begin(), x.dim(0));
      return broadcast(x, planes);
    };
    indices.push_back(as_planes(cast(position, DType::kInt64)));
    weights.push_back(as_planes(tap.counts ? select(tap.counts, tap.weight, 0.0) : tap.weight));
  }
  // Each tap is a plane of its own, so that a loop that stores the table runs along a long axis.
  return {move_axis(concat(indices, 0), 0, -1), move_axis(concat(weights, 0), 0, -1)};
}

Value interpolate_at_once(Value image, const Values& leading, const std::vector<Taps>& taps) {
  if (taps.size() != 2 && taps.size() != 3) return interpolate(image, leading, taps);
  Graph& graph = image.graph();
  Dims places;
  for (const Taps& along_axis : taps) {
    const Dims& dims = along_axis.front().position.dims();
    places = broadcast_dims(graph, places, {dims.begin() + (along_axis.front().is_stacked ? 1 : 0), dims.end()});
  }
  Value images = integer_scalar(graph, DType::kInt64, 0);
  for (int axis = 0; axis < std::ssize(leading); ++axis)
    images = images * dim_value(graph, image.dim(axis)) + leading[axis];
  places = broadcast_dims(graph, places, images.dims());

  const Dim count = product(places);
  const auto table = [&](int axis) {
    const WeightedIndices whole = tap_table(taps[axis], image.dim(static_cast<int>(leading.size()) + axis), places);
    const Dims dims{count, 1, whole.indices.dim(-1)};
    return WeightedIndices{reshape(whole.indices, dims), reshape(whole.weights, dims)};
  };
  WeightedIndices rows = table(0);
  if (taps.size() == 3) {
    // A volume's planes lie one below another.
    const WeightedIndices lines = table(1);
    const Dims dims{count, 1, rows.indices.dim(2) * lines.indices.dim(2)};
    rows = {reshape(unsqueeze(rows.indices, 3) * dim_value(graph, image.dim(-3)) + unsqueeze(lines.indices, 2), dims),
            reshape(unsqueeze(rows.weights, 3) * unsqueeze(lines.weights, 2), dims)};
  }
  const std::span dims(image.dims());
  const Value planes =
      reshape(image, {product(dims.first(leading.size())), product(dims.subspan(leading.size(), taps.size() - 1)),
                      image.dim(-2), image.dim(-1)});
  const Value sums =
      sample(planes, reshape(broadcast(images, places), {count}), rows, table(static_cast<int>(taps.size()) - 1));
  places.push_back(image.dim(-1));
  return reshape(sums, places);
}

Value interpolate(Value image, const Values& leading, const std::vector<Taps>& taps) {
  Value sum;
  for (const Value& pixel : weighted_pixels(image, leading, taps)) sum = sum ? sum + pixel : pixel;
  return sum;
}

}  // namespace camshaft
