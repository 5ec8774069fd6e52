// Convolutions that enlarge an image, as sub-pixel convolutions of the original.
#include <algorithm>

#include "backends/cuda/lowering/plain_conv.h"
#include "backends/cuda/lowering/rewrites.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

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

}  // namespace

Outcome fold_upsampling_into_conv(Rewriter& rewriter, Value root) {
  std::optional<PlainConv> conv = plain_float_conv(root);
  if (!conv || conv->x.op() != Op::kGather || conv->window.strides != Ints{1, 1} ||
      std::min(conv->window.size[0], conv->window.size[1]) < 3)
    return Outcome::no_match();
  const Resampling resampling = trace_gathers(conv->x);
  if (!resampling.source) return Outcome::no_match();
  const std::vector<double> values = to_doubles(*constant_of(conv->weights));
  if (!std::all_of(values.begin(), values.end(), [](double value) { return value > -1e4 && value < 1e4; }))
    return Outcome::declined("sums of the weights could overflow");

  PlainConv small{resampling.source, stored_as(conv->weights, DType::kFloat32), conv->window};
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
      root, slice(depth_to_space(small.build(root.dtype()), {2, 2}, root.dim(3)), starts, root.dims(), Ints(4, 1)));
}

Outcome split_transposed_into_phases(Rewriter& rewriter, Value root) {
  std::optional<PlainConv> conv = plain_float_conv(root, /*transposed=*/true);
  if (!conv) return Outcome::no_match();
  Window& window = conv->window;
  const Ints strides = window.strides;
  const int rank = window.rank();
  Dims starts(root.rank());
  for (int axis = 0; axis < rank; ++axis) {
    if (window.size[axis] % strides[axis] != 0) return Outcome::no_match();
    const int64_t cut = window.pads_before[axis].value();
    window.size[axis] /= strides[axis];
    window.strides[axis] = 1;
    window.pads_before[axis] = window.size[axis] - 1 - cut / strides[axis];
    if (window.pads_before[axis].value() < 0) return Outcome::declined("the padding cuts more than a window");
    starts[axis + 1] = cut % strides[axis];
    conv->fit_output(axis, ceil_div(starts[axis + 1] + root.dim(axis + 1), strides[axis]));
  }
  // From [inputs, (taps, phases)..., outputs] to [phases..., outputs, reversed taps..., inputs].
  Dims split{conv->x.dim(-1)};
  Ints order(2 * rank + 2);
  for (int axis = 0; axis < rank; ++axis) {
    split.insert(split.end(), {window.size[axis], strides[axis]});
    order[axis] = 2 * axis + 2;
    order[rank + 1 + axis] = 2 * axis + 1;
  }
  split.push_back(root.dim(-1));
  order[rank] = 2 * rank + 1;
  Value weights = reshape(conv->weights, split);
  for (int taps = 1; taps < 2 * rank; taps += 2)
    weights = slice_axis(weights, taps, weights.dim(taps) - 1, weights.dim(taps), -1);
  Dims joined = to_dims(window.size);
  joined.insert(joined.begin(), root.dim(-1) * product(to_dims(strides)));
  joined.push_back(split.front());
  conv->weights = reshape(transpose(weights, order), joined);
  const Value pixels = depth_to_space(conv->build(root.dtype()), strides, root.dim(-1));
  return rewriter.replace(root, slice(pixels, starts, root.dims(), Ints(root.rank(), 1)));
}

}  // namespace camshaft::cuda
