#include <algorithm>

#include "backends/cuda/lowering/lowering.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/rounding.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kChannelPack = 8;

Dim round_up(const Dim& size, int64_t step) { return ceil_div(size, step) * step; }

Value pad_axis(Value x, int axis, const Dim& before, const Dim& after) {
  Dims befores(x.rank());
  Dims afters(x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, 0);
}

Value pad_axis_to(Value x, int axis, const Dim& extent) { return pad_axis(x, axis, 0, extent - x.dim(axis)); }

/// A two-dimensional convolution being rewritten. Every extent but the batch is fixed.
struct Conv {
  Value x;
  Value weights;
  Window window;

  /// Gives `extent` outputs along `axis`, by padding after the input or cutting it.
  void fit_output(int axis, const Dim& extent) {
    const Dim needed = (extent - 1) * window.strides[axis] + window.size[axis] - window.pads_before[axis];
    window.pads_after[axis] = max(needed - x.dim(axis + 1), 0);
    if (provably_le(needed + window.strides[axis], x.dim(axis + 1))) x = slice_axis(x, axis + 1, 0, needed);
  }

  /// Makes `count` neighbouring outputs along `axis` at once, as the most significant part of the channels.
  void block_outputs(int axis, int64_t count) {
    const int64_t stride = window.strides[axis];
    Values shifted;
    for (int64_t i = 0; i < count; ++i)
      shifted.push_back(pad_axis(weights, axis + 1, i * stride, (count - 1 - i) * stride));
    weights = concat(shifted, 0);
    window.size[axis] += (count - 1) * stride;
    window.strides[axis] *= count;
  }

  /// Moves each stride's worth of pixels along `axis` into the channels, for `outputs` outputs.
  void fold_stride(int axis, const Dim& outputs) {
    const int64_t stride = window.strides[axis];
    const int64_t taps = (window.size[axis] + stride - 1) / stride;
    const auto fold = [&](Value image, const Dim& steps) {
      image = image.dim(axis + 1).value() < (steps * stride).value() ? pad_axis_to(image, axis + 1, steps * stride)
                                                                     : slice_axis(image, axis + 1, 0, steps * stride);
      Dims split = image.dims();
      split[axis + 1] = steps;
      Dims folded = split;
      folded.back() *= stride;
      split.insert(split.begin() + axis + 2, stride);
      return reshape(move_axis(reshape(image, split), axis + 2, -2), folded);
    };
    x = fold(pad_axis(x, axis + 1, window.pads_before[axis], 0), outputs + taps - 1);
    weights = fold(weights, taps);
    window.size[axis] = taps;
    window.strides[axis] = 1;
    window.pads_before[axis] = window.pads_after[axis] = 0;
  }

  Value build(DType dtype) const {
    const Value result = conv(x, weights, window, 1);
    result.node().set_dtype(0, dtype);
    return result;
  }
};

std::optional<Conv> plain_half_conv(Value root, bool transposed = false) {
  if (root.op() != Op::kConv || root.rank() != 4) return std::nullopt;
  const Node& node = root.node();
  Conv found{node.operand(0), node.operand(1), window_of(node)};
  const auto is_fixed = [](Value image) {
    return provably_le(1, product(std::span(image.dims()).subspan(1)).constant().value_or(0));
  };
  const auto pads = to_constants(found.window.pads_before);
  if (!is_half(found.x.dtype()) || found.weights.op() != Op::kConstant || node.attributes().integer("groups") != 1 ||
      node.attributes().flag("transposed") != transposed || found.window.dilations != Ints{1, 1} ||
      !is_fixed(found.x) || !is_fixed(root) || !pads || std::min((*pads)[0], (*pads)[1]) < 0) {
    return std::nullopt;
  }
  return found;
}

/// [n, h, w, rows * columns * channels] as [n, h * rows, w * columns, channels].
Value unblock(Value blocks, int64_t rows, int64_t columns, const Dim& channels) {
  const Value split = reshape(blocks, {blocks.dim(0), blocks.dim(1), blocks.dim(2), rows, columns, channels});
  return reshape(transpose(split, {0, 1, 3, 2, 4, 5}),
                 {blocks.dim(0), blocks.dim(1) * rows, blocks.dim(2) * columns, channels});
}

/// An image as positions of a source image, along each spatial axis.
struct Resampling {
  Value source;
  Ints positions[2];
};

Resampling trace_gathers(Value x) {
  Resampling found{x};
  for (int axis = 0; axis < 2; ++axis) {
    for (int64_t i = 0; i < x.dim(axis + 1).value(); ++i) found.positions[axis].push_back(i);
  }
  for (; found.source.op() == Op::kGather && found.source.node().operand_count() == 2;
       found.source = found.source.operand(0)) {
    const int axis = axis_of(found.source.node()) - 1;
    const Tensor* table = constant_of(found.source.operand(1));
    if (table == nullptr || table->rank() != 1 || (axis != 0 && axis != 1)) break;
    const Ints indices = to_ints(*table);
    for (int64_t& position : found.positions[axis])
      position = indices[position < 0 ? position + std::ssize(indices) : position];
    const auto extent = found.source.operand(0).dim(axis + 1).constant();
    const auto is_valid = [&](int64_t index) { return extent && index >= -*extent && index < *extent; };
    if (!std::all_of(indices.begin(), indices.end(), is_valid)) return {};
  }
  return found;
}

/// If `positions` come in equal pairs once `skew` (0 or 1) is put before them, one of each pair.
std::optional<Ints> halve(const Ints& positions, int64_t skew) {
  Ints halved;
  for (size_t i = 0; i < positions.size(); ++i) {
    if ((i + skew) / 2 == halved.size()) halved.push_back(positions[i]);
    if (halved.back() != positions[i]) return std::nullopt;
  }
  return halved;
}

/// The taps of both phases of a convolution over doubled pixels: those that fall on one pixel are added.
Value merge_doubled_taps(Value weights, int axis) {
  const Dim taps = weights.dim(axis + 1) / 2 + 1;
  Dims paired = weights.dims();
  paired[axis + 1] = taps;
  paired.insert(paired.begin() + axis + 2, 2);
  Values phases;
  for (const int phase : {0, 1}) {
    const Value shifted = pad_axis_to(pad_axis(weights, axis + 1, phase, 0), axis + 1, taps * 2);
    phases.push_back(reduce(reshape(shifted, paired), {axis + 2}, Combiner::kSum, false));
  }
  return concat(phases, 0);
}

/// The time of a product, in arbitrary units for each of its rows. Short runs of channels load slowly, and few
/// columns leave the tensor cores waiting for the rows.
double product_cost(int64_t taps, int64_t channels, int64_t columns) {
  const double loading = channels % 64 == 0 ? 96 : channels % 32 == 0 ? 160 : channels % 16 == 0 ? 320 : 640;
  return static_cast<double>(taps * channels) * std::max(static_cast<double>(columns), loading);
}

/// How many of a convolution's groups to make one.
int64_t best_merge(int64_t groups, int64_t channels, int64_t columns) {
  constexpr int64_t kWidestMerged = 256;
  int64_t best = 1;
  double best_cost = std::numeric_limits<double>::infinity();
  for (int64_t count = 1; count == 1 || count * std::max(channels, columns) <= kWidestMerged; ++count) {
    const bool is_whole_packs = count * channels % kChannelPack == 0 && count * columns % kChannelPack == 0;
    if (groups % count != 0 || (!is_whole_packs && count != groups)) continue;
    for (const int64_t tile_depth : {32, 64}) {
      const int64_t depth = camshaft::round_up(count * channels, tile_depth);
      const double cost = product_cost(groups / count, depth, camshaft::round_up(count * columns, 32));
      if (cost < best_cost) std::tie(best, best_cost) = std::pair(count, cost);
    }
  }
  return best;
}

}  // namespace

Outcome fold_upsampling_into_conv(Rewriter& rewriter, Value root) {
  std::optional<Conv> conv = plain_half_conv(root);
  if (!conv || conv->x.op() != Op::kGather || conv->window.strides != Ints{1, 1} ||
      std::min(conv->window.size[0], conv->window.size[1]) < 3)
    return Outcome::no_match();
  const Resampling resampling = trace_gathers(conv->x);
  if (!resampling.source) return Outcome::no_match();
  const std::vector<double> values = to_doubles(*constant_of(conv->weights));
  if (!std::all_of(values.begin(), values.end(), [](double value) { return value > -1e4 && value < 1e4; }))
    return Outcome::declined("sums of the weights could overflow");

  Conv small{resampling.source, stored_as(conv->weights, DType::kFloat32), conv->window};
  Dims starts(4);
  for (const int axis : {1, 0}) {
    const Ints& positions = resampling.positions[axis];
    const int64_t pad = conv->window.pads_before[axis].value();
    const int64_t skew = halve(positions, 0) ? 0 : 1;
    const std::optional<Ints> halved = halve(positions, skew);
    // Zero padding must begin and end between pairs.
    if (!halved || (pad > 0 && skew != 0) || (conv->window.pads_after[axis] != 0 && (positions.size() + skew) % 2 != 0))
      return Outcome::no_match();
    small.x = gather(small.x, axis + 1,
                     {constant(root.graph(), tensor_of_ints(DType::kInt32, {std::ssize(*halved)}, *halved))});
    small.weights = merge_doubled_taps(small.weights, axis);
    small.window.size[axis] = small.weights.dim(axis + 1).value();
    small.window.pads_before[axis] = -(Dim(skew - pad) / 2);
    starts[axis + 1] = Dim(skew - pad) % 2;
    small.fit_output(axis, ceil_div(starts[axis + 1] + root.dim(axis + 1), 2));
  }
  small.weights = stored_as(small.weights, conv->weights.dtype());
  return rewriter.replace(
      root, slice(unblock(small.build(root.dtype()), 2, 2, root.dim(3)), starts, root.dims(), Ints(4, 1)));
}

Outcome flatten_patches(Rewriter& rewriter, Value root) {
  std::optional<Conv> conv = plain_half_conv(root);
  if (!conv || conv->x.dim(3).value() > kChannelPack || conv->window.size != conv->window.strides)
    return Outcome::no_match();
  if (conv->weights.element_count().value() / root.dim(3).value() % (2 * kChannelPack) != 0) return Outcome::no_match();
  conv->fold_stride(1, root.dim(2));
  conv->fold_stride(0, root.dim(1));
  const Dim depth = conv->x.dim(3);
  return rewriter.replace(root, matmul_transposed(conv->x, reshape(conv->weights, {root.dim(3), depth})));
}

Outcome widen_thin_input(Rewriter& rewriter, Value root) {
  std::optional<Conv> conv = plain_half_conv(root);
  if (!conv || conv->x.dim(3).value() > kChannelPack || root.dim(3).value() % kChannelPack != 0)
    return Outcome::no_match();
  const Window& window = conv->window;
  const int64_t channels = conv->x.dim(3).value() <= 4 ? 4 : kChannelPack;
  const int64_t columns = root.dim(3).value();

  double best_cost = product_cost(window.size[0] * window.size[1], kChannelPack, columns);
  std::optional<std::pair<int64_t, bool>> best;
  for (const int64_t count : {1, 2, 4, 8, 16}) {
    for (const bool folds_rows : {false, true}) {
      const int64_t rows = folds_rows ? window.strides[0] : 1;
      const int64_t pixels = count * window.strides[1];
      const int64_t taps =
          (window.size[0] + rows - 1) / rows * ((window.size[1] - window.strides[1] + 2 * pixels - 1) / pixels);
      const int64_t folded = channels * rows * pixels;
      const double cost = product_cost(taps, folded, columns * count) / static_cast<double>(count);
      if (root.dim(2).value() % count != 0 || folded % kChannelPack != 0 || cost >= best_cost) continue;
      best_cost = cost;
      best = {count, folds_rows};
    }
  }
  if (!best) return Outcome::no_match();

  conv->x = pad_axis_to(conv->x, 3, channels);
  conv->weights = pad_axis_to(conv->weights, 3, channels);
  conv->block_outputs(1, best->first);
  conv->fold_stride(1, root.dim(2) / best->first);
  if (best->second) conv->fold_stride(0, root.dim(1));
  return rewriter.replace(root, reshape(conv->build(root.dtype()), root.dims()));
}

Outcome widen_thin_output(Rewriter& rewriter, Value root, const Target& target) {
  std::optional<Conv> conv = plain_half_conv(root);
  if (!conv || root.dim(3).value() > kChannelPack || conv->x.dim(3).value() % kChannelPack != 0 ||
      conv->window.strides != Ints{1, 1})
    return Outcome::no_match();
  const int64_t channels = root.dim(3).value();
  const auto cost_of = [&](int64_t rows, int64_t columns) {
    const int64_t blocks =
        root.dim(0).constant().value_or(1) * (ceil_div(root.dim(1), rows) * ceil_div(root.dim(2), columns)).value();
    const int64_t taps = (conv->window.size[0] + rows - 1) * (conv->window.size[1] + columns - 1);
    return product_cost(taps, conv->x.dim(3).value(), rows * columns * channels) *
           static_cast<double>(std::max<int64_t>(blocks, int64_t{target.multiprocessors} * 96));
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
  return rewriter.replace(
      root, slice(unblock(conv->build(root.dtype()), rows, columns, channels), Dims(4), root.dims(), Ints(4, 1)));
}

Outcome merge_narrow_groups(Rewriter& rewriter, Value root, const Target& target) {
  if (target.architecture != 90 || root.op() != Op::kConv || root.rank() > 4) return Outcome::no_match();
  const Node& node = root.node();
  const Value weights = node.operand(1);
  const int64_t groups = node.attributes().integer("groups");
  if (groups == 1 || !is_half(weights.dtype()) || weights.op() != Op::kConstant || weights.element_count() == 0 ||
      node.attributes().flag("transposed") || is_depthwise(node))
    return Outcome::no_match();
  const int64_t channels = weights.dim(-1).value();
  const int64_t count = best_merge(groups, channels, weights.dim(0).value() / groups);
  if (count == 1) return Outcome::no_match();

  const Value by_group =
      reshape(weights, {groups / count, count, weights.element_count() / groups / channels, channels});
  Values diagonal;
  for (int64_t i = 0; i < count; ++i)
    diagonal.push_back(pad_axis(slice_axis(by_group, 1, i, 1), 3, i * channels, (count - 1 - i) * channels));
  Dims dims = weights.dims();
  dims.back() *= count;
  Attributes attributes = node.attributes();
  attributes.set("groups", groups / count);
  return rewriter.replace(
      root, rebuild(node, {node.operand(0), reshape(concat(diagonal, 1), dims)}, root.dims(), attributes));
}

Outcome split_transposed_into_phases(Rewriter& rewriter, Value root) {
  std::optional<Conv> conv = plain_half_conv(root, /*transposed=*/true);
  if (!conv) return Outcome::no_match();
  Window& window = conv->window;
  const Ints strides = window.strides;
  if (window.size[0] % strides[0] != 0 || window.size[1] % strides[1] != 0) return Outcome::no_match();

  Dims starts(4);
  for (const int axis : {0, 1}) {
    const int64_t cut = window.pads_before[axis].value();
    window.size[axis] /= strides[axis];
    window.strides[axis] = 1;
    window.pads_before[axis] = window.size[axis] - 1 - cut / strides[axis];
    if (window.pads_before[axis].value() < 0) return Outcome::declined("the padding cuts more than a window");
    starts[axis + 1] = cut % strides[axis];
    conv->fit_output(axis, ceil_div(starts[axis + 1] + root.dim(axis + 1), strides[axis]));
  }
  const Dim channels = conv->x.dim(3);
  Value weights =
      reshape(conv->weights, {channels, window.size[0], strides[0], window.size[1], strides[1], root.dim(3)});
  for (const int taps : {1, 3}) weights = slice_axis(weights, taps, weights.dim(taps) - 1, weights.dim(taps), -1);
  conv->weights = reshape(transpose(weights, {2, 4, 5, 1, 3, 0}),
                          {root.dim(3) * strides[0] * strides[1], window.size[0], window.size[1], channels});
  const Value pixels = unblock(conv->build(root.dtype()), strides[0], strides[1], root.dim(3));
  return rewriter.replace(root, slice(pixels, starts, root.dims(), Ints(4, 1)));
}

Outcome pad_channels(Rewriter& rewriter, Value root) {
  const bool is_conv = root.op() == Op::kConv && root.node().attributes().integer("groups") == 1 &&
                       !root.node().attributes().flag("transposed");
  if (!is_conv && (root.op() != Op::kMatmul || root.rank() != 2)) return Outcome::no_match();
  const Value x = root.operand(0);
  const Value weights = root.operand(1);
  if (!is_half(x.dtype()) || weights.op() != Op::kConstant) return Outcome::no_match();
  const int last = root.rank() - 1;
  const Dim depth = round_up(weights.dim(last), kChannelPack);
  Dims dims = root.dims();
  dims.back() = round_up(dims.back(), kChannelPack);
  if (depth == x.dim(last) && dims == root.dims()) return Outcome::no_match();
  const Value padded = rebuild(
      root.node(), {pad_axis_to(x, last, depth), pad_axis_to(pad_axis_to(weights, last, depth), 0, dims.back())}, dims);
  return rewriter.replace(root, slice_axis(padded, last, 0, root.dim(last)));
}

}  // namespace camshaft::cuda
