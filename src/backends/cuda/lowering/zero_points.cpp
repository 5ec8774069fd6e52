#include "backends/cuda/lowering/zero_points.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/lowering/plain_conv.h"
#include "backends/cuda/product/form.h"
#include "base/rounding.h"
#include "ir/builder.h"
#include "ir/rewriter.h"
#include "passes/queries.h"
#include "reference/evaluate_constant.h"

namespace camshaft::cuda {
namespace {

/// Enough for a 15x15 filter that keeps its image's size.
constexpr int64_t kMostBorderCases = 4096;

Value as_int32(Value x) { return cast(x, DType::kInt32); }
Value as_signed(Value bytes) { return bytes.dtype() == DType::kInt8 ? bytes : with_other_sign(bytes); }

bool has_zero_points(const Tensor& signed_zero_points) {
  return std::ranges::any_of(signed_zero_points.elements<int8_t>(), [](int8_t zero) { return zero != 0; });
}

/// Along one axis, a window has some of its first taps and some of its last on the padding. Each pair of counts is a
/// case, numbered `before * afters + after`.
struct Border {
  Border(const Window& window, int axis)
      : taps(window.size[axis]),
        befores(counts(window.pads_before[axis], window.dilations[axis])),
        afters(counts(window.pads_after[axis], window.dilations[axis])) {}

  int64_t counts(const Dim& pad, int64_t dilation) const {
    return 1 + divide_up(std::clamp<int64_t>(pad.bounds().max, 0, taps * dilation), dilation);
  }
  int64_t cases() const { return befores * afters; }
  bool is_inside(int64_t tap, int64_t number) const { return tap >= number / afters && tap < taps - number % afters; }

  int64_t taps;
  int64_t befores;
  int64_t afters;
};

std::vector<Border> borders_of(const Node& product) {
  std::vector<Border> borders;
  if (product.op() != Op::kIntegerConv) return borders;
  const Window window = window_of(product);
  for (int axis = 0; axis < window.rank(); ++axis) borders.emplace_back(window, axis);
  return borders;
}

/// Stops counting beyond the limit.
int64_t count_cases(std::span<const Border> borders) {
  int64_t cases = 1;
  for (const Border& border : borders) cases = std::min(cases * border.cases(), kMostBorderCases + 1);
  return cases;
}

bool is_inside(std::span<const Border> borders, int64_t tap, int64_t number) {
  for (auto border = borders.rbegin(); border != borders.rend(); ++border) {
    if (!border->is_inside(tap % border->taps, number % border->cases())) return false;
    tap /= border->taps;
    number /= border->cases();
  }
  return true;
}

/// [cases, filters]: the sum of each filter's weights that meet the image.
Tensor sums_inside(const Tensor& weights, std::span<const Border> borders) {
  const int64_t filters = weights.shape().front();
  const int64_t channels = weights.shape().back();
  const int64_t taps = weights.element_count() / filters / channels;
  std::vector<int32_t> tap_sums(taps * filters);
  const int8_t* weight = weights.elements<int8_t>().data();
  for (int64_t run = 0; run < filters * taps; ++run, weight += channels) {
    tap_sums[run % taps * filters + run / taps] = std::reduce(weight, weight + channels, int32_t{0});
  }
  Tensor table = zero_tensor(DType::kInt32, {count_cases(borders), filters});
  for (int64_t number = 0; number < table.shape().front(); ++number) {
    int32_t* const sums = table.elements<int32_t>().data() + number * filters;
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (is_inside(borders, tap, number))
        std::transform(sums, sums + filters, &tap_sums[tap * filters], sums, std::plus());
    }
  }
  return table;
}

/// The case of each pixel of the result.
Value border_cases(const Node& conv, std::span<const Border> borders) {
  Graph& graph = conv.graph();
  const Window window = window_of(conv);
  Value number = integer_scalar(graph, DType::kInt32, 0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Border& border = borders[axis];
    const int64_t dilation = window.dilations[axis];
    const auto taps_within = [&](Value pixels, int64_t counts) {
      return min((max(pixels, 0) + (dilation - 1)) / dilation, counts - 1);
    };
    const Value first = as_int32(iota(graph, conv.result().dim(axis + 1))) * window.strides[axis] -
                        as_int32(dim_value(graph, window.pads_before[axis]));
    const Value overhang =
        first + as_int32(dim_value(graph, (border.taps - 1) * dilation + 1 - conv.operand(0).dim(axis + 1)));
    number = unsqueeze(number, axis) * border.cases() +
             (taps_within(-first, border.befores) * border.afters + taps_within(overhang, border.afters));
  }
  return number;
}

/// The product of the bytes as they are, with whole packs of columns.
Value raw_product(const Node& product, Value weights) {
  Graph& graph = product.graph();
  const Value left = product.operand(0);
  Dims dims = product.result().dims();
  dims.back() = weights.dim(0);
  return rebuild(product, {left, weights, scalar(graph, left.dtype(), 0), scalar(graph, DType::kInt8, 0)}, dims);
}

/// The raw sums of a convolution with too few channels for the tensor cores, by space-to-depth, or null. Its padding is
/// written out, as the zero point.
Value widened_sums(const Node& product, Value weights) {
  std::optional<PlainConv> conv = plain_conv(product);
  if (!conv) return {};
  const Value zero_point = IntegerFactors::of(product).left_zero_point;
  conv->x = conv->x ^ zero_point;
  conv->weights = weights;
  if (!conv->widen_input(product.result().dims())) return {};
  Window& window = conv->window;
  const Value image = pad_axis(conv->x, 1, window.pads_before[0], window.pads_after[0]) ^ zero_point;
  window.pads_before[0] = window.pads_after[0] = 0;
  Graph& graph = product.graph();
  const Value filters = constant(graph, evaluate_constant(conv->weights));
  const Value shaped = camshaft::conv(as_int32(image), as_int32(filters), window, 1);
  return integer_product_like(shaped.node(),
                              {image, filters, scalar(graph, image.dtype(), 0), scalar(graph, DType::kInt8, 0)});
}

Value padded_filters(Value weights) {
  return pad_axis_to(weights, 0, ceil_div(weights.dim(0), kPackElements) * kPackElements);
}

/// A constant that varies at most from column to column, as a vector, or else null.
Value per_column(Value x) {
  const Value source = unbroadcast(x);
  if (source.op() != Op::kConstant || source.rank() == 0 || source.element_count() != source.dim(-1)) return {};
  return reshape(source, {source.dim(-1)});
}

}  // namespace

Outcome fold_zero_points_into_bias(Rewriter& rewriter, Value root) {
  using enum ScalarFunction;
  const auto is_biased = [](const Use& use) {
    return use.user->op() == Op::kMap && function_of(*use.user) == kAdd && per_column(use.user->operand(1));
  };
  if (root.is_map(kMul) && std::ranges::any_of(root.uses(), is_biased)) return Outcome::no_match();
  const Value bias = root.is_map(kAdd) ? per_column(root.operand(1)) : Value();
  const Value scaled = bias ? root.operand(0) : root;
  if (!scaled.is_map(kMul) || !scaled.operand(0).is_map(kCast) || compute_type(root.dtype()) != DType::kFloat32) {
    return Outcome::no_match();
  }
  const Value scale = per_column(scaled.operand(1));
  const Value centered = scaled.operand(0).operand(0);
  if (!scale || !centered.is_map(kSub) || centered.dtype() != DType::kInt32) return Outcome::no_match();
  const Value sums = centered.operand(0);
  if (!is_level_product((sums.op() == Op::kReshape ? sums.operand(0) : sums).op())) return Outcome::no_match();
  const Value correction = unbroadcast(centered.operand(1));
  const Value lookup = correction.op() == Op::kReshape ? correction.operand(0) : correction;
  const bool has_cases = lookup.op() == Op::kGather && axis_of(lookup.node()) == 0 && lookup.dim(-1) == root.dim(-1);
  const Value table = has_cases ? lookup.operand(0) : correction;
  if (table.op() != Op::kConstant) return Outcome::no_match();

  const auto wide = [](Value x) { return cast(x, DType::kFloat64); };
  const Value shift = -wide(table) * wide(scale);
  Value biases = constant(root.graph(), evaluate_constant(cast(bias ? shift + wide(bias) : shift, DType::kFloat32)));
  if (has_cases) biases = reshape(gather(biases, 0, {lookup.operand(1)}), correction.dims());
  return rewriter.replace(root, cast(sums, DType::kFloat32) * scale + biases);
}

bool can_remove_zero_points(const Node& node, const CudaFusionRules& families) {
  if (node.op() != Op::kIntegerMatmul && node.op() != Op::kIntegerConv) return false;
  const IntegerFactors factors = IntegerFactors::of(node);
  if (!is_constant(factors.right) || !is_constant(factors.right_zero_point) || factors.right.element_count() == 0) {
    return false;
  }
  if (node.op() == Op::kIntegerConv) {
    // The weights' zero points would need the sum of each window.
    if (has_zero_points(evaluate_constant(as_signed(factors.right_zero_point)))) return false;
    if (const Value widened = widened_sums(node, as_signed(factors.right))) return families.claims(widened.node());
    if (uniform_value(factors.left_zero_point) != 0 && count_cases(borders_of(node)) > kMostBorderCases) return false;
  }
  return families.claims(raw_product(node, padded_filters(as_signed(factors.right))).node());
}

Value without_zero_points(const Node& product) {
  Graph& graph = product.graph();
  const IntegerFactors factors = IntegerFactors::of(product);
  const Tensor weights = evaluate_constant(as_signed(factors.right));
  const Value widened = widened_sums(product, constant(graph, weights));
  const auto raw = [&] {
    return raw_product(product, constant(graph, evaluate_constant(padded_filters(constant(graph, weights)))));
  };
  Value sums = widened ? reshape(widened, product.result().dims()) : slice_axis(raw(), -1, 0, factors.right.dim(0));

  const Value left_zero = as_int32(factors.left_zero_point);
  if (uniform_value(factors.left_zero_point) != 0) {
    const std::vector<Border> borders = widened ? std::vector<Border>() : borders_of(product);
    const Value table = constant(graph, sums_inside(weights, borders)) * left_zero;
    sums = sums - (table.dim(0) == 1 ? squeeze(table, 0) : gather(table, 0, {border_cases(product, borders)}));
  }
  if (const Tensor right_zero = evaluate_constant(as_signed(factors.right_zero_point)); has_zero_points(right_zero)) {
    const Value row_sums = reduce(as_int32(factors.left), {1}, Combiner::kSum) - left_zero * weights.shape().back();
    sums = sums - row_sums * as_int32(constant(graph, right_zero));
  }
  return sums;
}

}  // namespace camshaft::cuda
