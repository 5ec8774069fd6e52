#include "backends/cuda/lowering/plain_conv.h"

#include <algorithm>

#include "backends/cuda/lowering/product_cost.h"
#include "backends/cuda/product/form.h"
#include "base/dtypes.h"
#include "ir/builder.h"

namespace camshaft::cuda {

Value pad_axis(Value x, int axis, const Dim& before, const Dim& after) {
  Dims befores(x.rank());
  Dims afters(x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, 0);
}

Value pad_axis_to(Value x, int axis, const Dim& extent) { return pad_axis(x, axis, 0, extent - x.dim(axis)); }

Value depth_to_space(Value blocks, const Ints& sides, const Dim& channels) {
  const auto rank = std::ssize(sides);
  Dims split(blocks.dims().begin(), blocks.dims().end() - 1);
  Dims joined{blocks.dim(0)};
  Ints order{0};
  for (int64_t axis = 1; axis <= rank; ++axis) {
    split.emplace_back(sides[axis - 1]);
    joined.push_back(split[axis] * sides[axis - 1]);
    order.insert(order.end(), {axis, rank + axis});
  }
  split.push_back(channels);
  joined.push_back(channels);
  order.push_back(2 * rank + 1);
  return reshape(transpose(reshape(blocks, split), order), joined);
}

void PlainConv::fit_output(int axis, const Dim& extent) {
  const Dim needed = (extent - 1) * window.strides[axis] + window.size[axis] - window.pads_before[axis];
  window.pads_after[axis] = max(needed - x.dim(axis + 1), 0);
  if (provably_le(needed + window.strides[axis], x.dim(axis + 1))) x = slice_axis(x, axis + 1, 0, needed);
}

void PlainConv::block_outputs(int axis, int64_t count) {
  const int64_t stride = window.strides[axis];
  Values shifted;
  for (int64_t i = 0; i < count; ++i)
    shifted.push_back(pad_axis(weights, axis + 1, i * stride, (count - 1 - i) * stride));
  weights = concat(shifted, 0);
  window.size[axis] += (count - 1) * stride;
  window.strides[axis] *= count;
}

void PlainConv::fold_stride(int axis, const Dim& outputs) {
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

bool PlainConv::widen_input(const Dims& dims) {
  const int64_t columns = dims[3].value();
  if (x.dim(3).value() > kPackElements || columns % kPackElements != 0) return false;
  const int64_t channels = x.dim(3).value() <= 4 ? 4 : kPackElements;
  const int64_t pack = depth_pack(x.dtype());

  double best_cost = product_cost(window.size[0] * window.size[1], kPackElements, columns);
  std::optional<std::pair<int64_t, bool>> best;
  for (const int64_t count : {1, 2, 4, 8, 16}) {
    for (const bool folds_rows : {false, true}) {
      const int64_t rows = folds_rows ? window.strides[0] : 1;
      const int64_t pixels = count * window.strides[1];
      const int64_t taps =
          (window.size[0] + rows - 1) / rows * ((window.size[1] - window.strides[1] + 2 * pixels - 1) / pixels);
      const int64_t folded = channels * rows * pixels;
      // Two bytes cost what one half does.
      const double cost =
          product_cost(taps, folded * kPackElements / pack, columns * count) / static_cast<double>(count);
      if (dims[2].value() % count != 0 || folded % pack != 0 || cost >= best_cost) continue;
      best_cost = cost;
      best = {count, folds_rows};
    }
  }
  if (!best) return false;

  x = pad_axis_to(x, 3, channels);
  weights = pad_axis_to(weights, 3, channels);
  block_outputs(1, best->first);
  fold_stride(1, dims[2] / best->first);
  if (best->second) fold_stride(0, dims[1]);
  return true;
}

Value PlainConv::build(DType dtype) const {
  const Value result = conv(x, weights, window, 1);
  result.node().set_dtype(0, dtype);
  return result;
}

std::optional<PlainConv> plain_conv(const Node& node, bool transposed) {
  const Value root = node.result();
  if (!is_convolution(root.op()) || (root.rank() != 4 && !transposed)) return std::nullopt;
  PlainConv found{node.operand(0), node.operand(1), window_of(node)};
  const auto is_fixed = [](Value image) {
    return provably_le(1, product(std::span(image.dims()).subspan(1)).constant().value_or(0));
  };
  const auto pads = to_constants(found.window.pads_before);
  if (node.attributes().integer("groups") != 1 || node.attributes().flag("transposed") != transposed ||
      std::ranges::max(found.window.dilations) > 1 || !is_fixed(found.x) || !is_fixed(root) || !pads ||
      std::ranges::min(*pads) < 0) {
    return std::nullopt;
  }
  return found;
}

std::optional<PlainConv> plain_float_conv(Value root, bool transposed) {
  if (root.op() != Op::kConv || root.operand(1).op() != Op::kConstant) return std::nullopt;
  return plain_conv(root.node(), transposed);
}

}  // namespace camshaft::cuda
