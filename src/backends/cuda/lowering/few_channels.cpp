// Products with too few channels for the tensor cores.
#include <algorithm>

#include "backends/cuda/lowering/plain_conv.h"
#include "backends/cuda/lowering/product_cost.h"
#include "backends/cuda/lowering/rewrites.h"
#include "backends/cuda/product/form.h"
#include "base/dtypes.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

/// Tiles have 64 or 128 rows. With under one tile for each multiprocessor, fewer rows save no time.
constexpr int64_t kRowsToFillMultiprocessor = 96;

Dim round_up(const Dim& size, int64_t step) { return ceil_div(size, step) * step; }

}  // namespace

Outcome flatten_patches(Rewriter& rewriter, Value root) {
  std::optional<PlainConv> conv = plain_float_conv(root);
  if (!conv || conv->x.dim(3).value() > kPackElements || conv->window.size != conv->window.strides)
    return Outcome::no_match();
  if (conv->weights.element_count().value() / root.dim(3).value() % (2 * kPackElements) != 0)
    return Outcome::no_match();
  conv->fold_stride(1, root.dim(2));
  conv->fold_stride(0, root.dim(1));
  const Dim depth = conv->x.dim(3);
  return rewriter.replace(root, matmul_transposed(conv->x, reshape(conv->weights, {root.dim(3), depth})));
}

Outcome widen_thin_input(Rewriter& rewriter, Value root) {
  std::optional<PlainConv> conv = plain_float_conv(root);
  if (!conv || !conv->widen_input(root.dims())) return Outcome::no_match();
  return rewriter.replace(root, reshape(conv->build(root.dtype()), root.dims()));
}

Outcome widen_thin_output(Rewriter& rewriter, Value root, const Target& target) {
  std::optional<PlainConv> conv = plain_float_conv(root);
  if (!conv || root.dim(3).value() > kPackElements || conv->x.dim(3).value() % kPackElements != 0 ||
      conv->window.strides != Ints{1, 1})
    return Outcome::no_match();
  const int64_t channels = root.dim(3).value();
  const auto cost_of = [&](int64_t rows, int64_t columns) {
    const int64_t blocks =
        root.dim(0).constant().value_or(1) * (ceil_div(root.dim(1), rows) * ceil_div(root.dim(2), columns)).value();
    const int64_t taps = (conv->window.size[0] + rows - 1) * (conv->window.size[1] + columns - 1);
    return product_cost(taps, conv->x.dim(3).value(), rows * columns * channels) *
           static_cast<double>(std::max<int64_t>(blocks, int64_t{target.multiprocessors} * kRowsToFillMultiprocessor));
  };
  std::pair<int64_t, int64_t> best{1, 1};
  for (const int64_t rows : {1, 2, 4, 8}) {
    for (const int64_t columns : {1, 2, 4, 8}) {
      if (cost_of(rows, columns) < cost_of(best.first, best.second)) best = {rows, columns};
    }
  }
  const auto [rows, columns] = best;
  if (rows * columns == 1) return Outcome::no_match();

  conv->block_outputs(1, columns);
  conv->block_outputs(0, rows);
  conv->fit_output(0, ceil_div(root.dim(1), rows));
  conv->fit_output(1, ceil_div(root.dim(2), columns));
  return rewriter.replace(root, slice(depth_to_space(conv->build(root.dtype()), {rows, columns}, channels), Dims(4),
                                      root.dims(), Ints(4, 1)));
}

Outcome join_thin_pixels(Rewriter& rewriter, Value root) {
  constexpr int64_t kNarrowestTile = 32;
  constexpr int64_t kDeepestJoined = 512;
  constexpr int64_t kLeastPixels = 1 << 16;
  if (root.op() != Op::kMatmul || root.rank() != 2) return Outcome::no_match();
  const Value x = root.operand(0);
  const Value weights = root.operand(1);
  if (weights.op() != Op::kConstant || weights.element_count() == 0 || x.op() != Op::kReshape ||
      x.operand(0).rank() < 4) {
    return Outcome::no_match();
  }
  const int64_t columns = weights.dim(0).value();
  const int64_t depth = weights.dim(1).value();
  // The pixels are of one line, so that an infinity cannot reach another image.
  const auto suits = [&](int64_t count) {
    return count * columns <= kNarrowestTile && count * depth <= kDeepestJoined &&
           provably_multiple_of(x.operand(0).dim(-2), count);
  };
  int64_t count = 1;
  while (suits(2 * count)) count *= 2;
  if (count == 1 || columns > kPackElements || x.operand(0).dim(-1) != depth || provably_le(x.dim(0), kLeastPixels)) {
    return Outcome::no_match();
  }
  Values shifted;
  for (int64_t i = 0; i < count; ++i) shifted.push_back(pad_axis(weights, 1, i * depth, (count - 1 - i) * depth));
  const Dim rows = x.dim(0) / count;
  const Value joined =
      rebuild(root.node(), {reshape(x, {rows, count * depth}), concat(shifted, 0)}, {rows, count * columns});
  return rewriter.replace(root, reshape(joined, root.dims()));
}

Outcome pad_channels(Rewriter& rewriter, Value root, const Target& target) {
  const bool is_conv = root.op() == Op::kConv && root.node().attributes().integer("groups") == 1 &&
                       !root.node().attributes().flag("transposed") && !is_depthwise(root.node());
  if (!is_conv && (root.op() != Op::kMatmul || root.rank() != 2)) return Outcome::no_match();
  const Value x = root.operand(0);
  const Value weights = root.operand(1);
  if (weights.op() != Op::kConstant) return Outcome::no_match();
  const int last = root.rank() - 1;
  const Dim depth = round_up(weights.dim(last), depth_pack(x.dtype()));
  Dims dims = root.dims();
  dims.back() = round_up(dims.back(), kPackElements);
  if (depth == x.dim(last) && dims == root.dims()) return Outcome::no_match();
  // Padding multiplies the work, and in fp32 the tensor cores are only a few times as fast as the others.
  constexpr int64_t kMostGrowthInFp32 = 3;
  if (!target.rounds_products_of(x.dtype()) &&
      (depth * dims.back()).value() > kMostGrowthInFp32 * (weights.dim(last) * weights.dim(0)).value())
    return Outcome::declined("the padding would outweigh the tensor cores");
  const Value padded = rebuild(
      root.node(), {pad_axis_to(x, last, depth), pad_axis_to(pad_axis_to(weights, last, depth), 0, dims.back())}, dims);
  return rewriter.replace(root, slice_axis(padded, last, 0, root.dim(last)));
}

}  // namespace camshaft::cuda
