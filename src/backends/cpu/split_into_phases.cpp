#include <algorithm>

#include "backends/cpu/rewrites.h"
#include "base/rounding.h"
#include "ir/builder.h"
#include "ir/positions.h"
#include "passes/rearrange.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kFewFilters = 8;
constexpr int64_t kMostPhases = 64;

bool suits_phases(Value y, const Window& window) {
  int64_t phases = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    phases *= std::min(window.strides[axis], kMostPhases + 1);
    if (phases > kMostPhases || window.dilations[axis] != 1 || !provably_le(0, window.pads_before[axis]) ||
        !window.pads_after[axis].is_constant()) {
      return false;
    }
  }
  return compute_type(y.dtype()) == DType::kFloat32 && provably_le(y.dim(-1), kFewFilters) &&
         y.node().attributes().integer("groups") == 1;
}

/// From [channels, window..., filters] to [filters * phases, taps of a phase..., channels], with the taps reversed.
Value weights_by_phase(Value weights, const Window& window, const Ints& taps) {
  const int rank = window.rank();
  Dims split{weights.dim(0)};
  Ints order{2 * rank + 1};
  for (int axis = 0; axis < rank; ++axis) {
    weights = resize_axis(weights, axis + 1, taps[axis] * window.strides[axis], 0.0);
    split.insert(split.end(), {taps[axis], window.strides[axis]});
    order.insert(order.begin() + axis + 1, 2 * axis + 2);
    order.push_back(2 * axis + 1);
  }
  split.push_back(weights.dim(-1));
  order.push_back(0);
  weights = reshaped(weights, split);
  for (int axis = 0; axis < rank; ++axis) weights = slice_axis(weights, 2 * axis + 1, taps[axis] - 1, taps[axis], -1);
  Dims joined = to_dims(taps);
  joined.insert(joined.begin(), split.back() * element_count(window.strides));
  joined.push_back(split.front());
  return reshaped(permuted(weights, order), joined);
}

/// From [batch, places..., filters * phases] to [batch, places * phases..., filters].
Value interleave_phases(Value sums, const Ints& strides, const Dim& filters) {
  const int rank = static_cast<int>(strides.size());
  Dims split = sums.dims();
  Dims joined = split;
  split.back() = joined.back() = filters;
  Ints order{0};
  for (int axis = 0; axis < rank; ++axis) {
    split.emplace_back(strides[axis]);
    joined[axis + 1] *= strides[axis];
    order.insert(order.end(), {axis + 1, rank + axis + 2});
  }
  order.push_back(rank + 1);
  return reshaped(permuted(reshaped(sums, split), order), joined);
}

Outcome split(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || !root.node().attributes().flag("transposed")) return Outcome::no_match();
  const Window window = window_of(root.node());
  if (!suits_phases(root, window)) return Outcome::no_match();

  Window plain{.strides = Ints(window.rank(), 1), .dilations = window.dilations};
  Dims starts(root.rank(), 0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t taps = divide_up(window.size[axis], window.strides[axis]);
    const int64_t added = std::max<int64_t>(-window.pads_after[axis].value(), 0);
    plain.size.push_back(taps);
    plain.pads_before.emplace_back(taps - 1);
    plain.pads_after.emplace_back(taps - 1 + divide_up(added, window.strides[axis]));
    starts[axis + 1] = window.pads_before[axis];
  }
  const Value sums = conv(root.operand(0), weights_by_phase(root.operand(1), window, plain.size), plain, 1);
  sums.node().set_dtype(0, root.dtype());
  const Value pixels = interleave_phases(sums, window.strides, root.dim(-1));
  return rewriter.replace(root, slice(pixels, starts, root.dims(), Ints(root.rank(), 1)));
}

}  // namespace

Rule split_into_phases() { return {"split_into_phases", split}; }

}  // namespace camshaft::cpu
