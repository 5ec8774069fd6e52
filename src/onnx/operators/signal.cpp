// Fourier transforms and the tables that go with them, all computed in float64.
#include <cmath>
#include <numbers>

#include "ir/fourier.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

constexpr DType kWide = DType::kFloat64;
constexpr double kTurn = 2 * std::numbers::pi;

/// The first input, whose last axis holds a real part and perhaps an imaginary one.
Complex read_signal(const OnnxNode& node) {
  const Value x = cast(float_input(node, 0), kWide);
  const int64_t parts = node.needed_extent(0, x.rank() - 1);
  if (parts != 1 && parts != 2) {
    node.fail({.cause = fmt::format("the input's last extent is {}, not 1 (real) or 2 (complex)", parts),
               .remedy = "add a last axis of extent 1 to a real signal"});
  }
  return {pick(x, -1, 0), parts == 2 ? pick(x, -1, 1) : Value()};
}

/// The real signal of `length` samples, of whose symmetric spectrum `half` is the first half.
Value invert_half_spectrum(const Complex& half, const Dim& length) {
  Graph& graph = half.real.graph();
  const int axis = half.real.rank() - 1;
  // Each bin also stands for its mirror image, unless it is its own, and the mirror images drop out of the real part.
  const Value bin = iota(graph, length) * 2;
  const Value copies = cast(less_equal(bin, dim_value(graph, length)), kWide) +
                       cast(less(0, bin) & less(bin, dim_value(graph, length)), kWide);
  const Complex whole = half.each_part([&](Value v) { return resize_axis(v, axis, length, 0.0) * copies; });
  return slice_axis(fourier_transform(whole, length, 1), -1, 0, 1);
}

int read_dft_axis(const OnnxNode& node) {
  const int rank = node.input_of_min_rank(0, 2).rank();
  const int64_t given = node.opset() < 20 ? node.integer("axis", 1) : node.has_input(2) ? node.needed_integer(2) : -2;
  const int axis = resolve_axis(node.graph(), given, rank);
  if (axis == rank - 1) node.fail({.cause = "the axis is the last one, which holds the real and imaginary parts"});
  return axis;
}

Values import_dft(const OnnxNode& node) {
  const int axis = read_dft_axis(node);
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  const Complex x = read_signal(node).each_part([&](Value v) { return move_axis(v, axis, -1); });
  const Dim given = x.real.dim(-1);
  const Dim length = node.has_input(1)     ? node.input_as_dim(1, {1, kMaxExtent})
                     : inverse && onesided ? given * 2 - 2
                                           : given;
  node.require(less(0, length), {.cause = "the transform's length is not positive", .remedy = "give a longer signal"});

  Value y;
  if (inverse && onesided) {
    y = invert_half_spectrum(x, length);
  } else {
    const Complex fitted = x.each_part([&](Value v) { return resize_axis(v, v.rank() - 1, length, 0.0); });
    y = fourier_transform(fitted, onesided ? length / 2 + 1 : length, inverse ? 1 : -1);
  }
  y = move_axis(y, -2, axis);
  if (inverse) y = y / number_of(node.graph(), length, kWide);
  return {cast(y, node.input(0).dtype())};
}

Values import_stft(const OnnxNode& node) {
  Graph& graph = node.graph();
  // Exporters also write a real signal without its last axis.
  const bool is_bare = node.input(0).rank() == 2;
  const Dim samples = node.input_of_rank(0, is_bare ? 2 : 3).dim(1);
  const Complex signal = is_bare ? Complex{cast(float_input(node, 0), kWide), {}} : read_signal(node);
  const Dim step = node.input_as_dim(1, {1, kMaxExtent});
  const Dim length = node.has_input(2)   ? node.input_dims<1>(2)[0]
                     : node.has_input(3) ? node.input_as_dim(3, {1, kMaxExtent})
                                         : samples;
  if (node.has_input(2) && node.has_input(3)) {
    node.require(equal(length, node.input_as_dim(3)),
                 {.cause = "frame_length is not the window's length", .remedy = "pad the window to frame_length"});
  }
  node.require(both(less(0, length), less_equal(length, samples)),
               {.cause = "the signal does not hold one whole frame", .remedy = "pad the signal to a frame's length"});

  const Value starts = positions_along(graph, (samples - length) / step + 1, 0, 2) * dim_value(graph, step);
  const Complex frames = signal.each_part([&](Value v) {
    const Value framed = gather(v, 1, {starts + iota(graph, length)});
    return node.has_input(2) ? framed * cast(node.input(2), kWide) : framed;
  });
  const Value y = fourier_transform(frames, node.flag("onesided", true) ? length / 2 + 1 : length, -1);
  return {cast(y, node.input(0).dtype())};
}

/// a0 - a1 cos(t) + a2 cos(2t), over one turn of t.
Values cosine_window(const OnnxNode& node, double a0, double a1, double a2) {
  const Dim size = node.input_as_dim(0, {0, kMaxExtent});
  const Value period = number_of(node.graph(), node.flag("periodic", true) ? size : size - 1, kWide);
  const Value t = cast(iota(node.graph(), size), kWide) * kTurn / period;
  return {cast(a0 - a1 * cos(t) + a2 * cos(t * 2.0), node.dtype("output_datatype", DType::kFloat32))};
}

Values import_hann_window(const OnnxNode& node) { return cosine_window(node, 0.5, 0.5, 0); }
Values import_hamming_window(const OnnxNode& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54), node.real("beta", 0.46), 0);
}
Values import_blackman_window(const OnnxNode& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Values import_mel_weight_matrix(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Dim bands = node.input_as_dim(0, {0, kMaxExtent});
  const Dim length = node.input_as_dim(1, {0, kMaxExtent});
  const auto wide_input = [&](int position) { return cast(node.scalar_input(position), kWide); };

  // The mel scale is a multiple of log(1 + hertz / 700). Triangles stand on points that are evenly spaced in it.
  constexpr double kCornerHertz = 700;
  const Value low = log1p(wide_input(3) / kCornerHertz);
  const Value spacing = (log1p(wide_input(4) / kCornerHertz) - low) / number_of(graph, bands + 2, kWide);
  const Value hertz = expm1(low + cast(iota(graph, bands + 2), kWide) * spacing) * kCornerHertz;
  const Value points = floor(hertz * number_of(graph, length + 1, kWide) / wide_input(2));
  const Value left = slice_axis(points, 0, 0, bands);
  const Value peak = slice_axis(points, 0, 1, bands);
  const Value right = slice_axis(points, 0, 2, bands);

  const Value bin = positions_along(graph, length / 2 + 1, 0, 2, kWide);
  const Value slope =
      select(less(bin, peak), (bin - left) / max(peak - left, 1.0), (right - bin) / max(right - peak, 1.0));
  const Value weights = select(equal(bin, peak), 1.0, max(slope, 0.0));
  return {cast(weights, node.dtype("output_datatype", DType::kFloat32))};
}

constexpr std::string_view kCostNote = "in float64; on a GPU, a free length goes by matrix products, not an FFT";

constexpr OnnxOperator kOperators[] = {
    {.name = "BlackmanWindow", .since = 17, .lower = import_blackman_window},
    {.name = "DFT", .since = 17, .lower = import_dft, .note = kCostNote},
    {.name = "HammingWindow", .since = 17, .lower = import_hamming_window},
    {.name = "HannWindow", .since = 17, .lower = import_hann_window},
    {.name = "MelWeightMatrix", .since = 17, .lower = import_mel_weight_matrix},
    {.name = "STFT", .since = 17, .lower = import_stft, .note = kCostNote},
};

}  // namespace

OperatorTable signal_operators() { return kOperators; }

}  // namespace camshaft
