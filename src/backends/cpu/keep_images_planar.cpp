#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/padded_planes.h"
#include "backends/cpu/rewrites.h"
#include "ir/builder.h"
#include "ir/known_contents.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft::cpu {
namespace {

/// An image with no more leaves most of a channels-last vector empty, and is cheap to transpose.
constexpr int64_t kFewChannels = 4;
constexpr size_t kMostMaps = 16;

Ints channels_first_order(int rank) {
  Ints order = first_axes(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

/// The reduction that gives a pool's result, if its windows are the whole planes of a channels-first image.
Value pool_of_whole_planes(Value y) {
  const Window window = window_of(y.node());
  const Dims unpadded(window.rank(), 0);
  const Dims& image = y.operand(0).dims();
  if (Dims(image.begin() + 1, image.end() - 1) != to_dims(window.size) || window.pads_before != unpadded ||
      window.pads_after != unpadded || window.dilations != Ints(window.rank(), 1)) {
    return {};
  }
  const Value x = permuted(y.operand(0), channels_first_order(y.rank()));
  return x.op() == Op::kTranspose ? Value()
                                  : reshaped(reduce(x, axis_range(2, x.rank()), combiner_of(y.node())), y.dims());
}

bool has_planar_kernel(Value y) {
  constexpr int64_t kLeastSmallPoolWidth = 3;
  const Window window = window_of(y.node());
  return suits_padded_planes(window, y.dim(-2)) ||
         (y.op() == Op::kPool && suits_small_pool(window) && provably_le(kLeastSmallPoolWidth, y.dim(-2)));
}

/// The channels-first result of a conv or pool, or null if it does better as it is.
Value planar_form_of(Value y) {
  const Node& node = y.node();
  if (compute_type(y.dtype()) != DType::kFloat32 || !has_planar_kernel(y)) return {};
  const Ints order = channels_first_order(y.rank());
  const Value x = permuted(y.operand(0), order);
  if (x.op() == Op::kTranspose && !provably_le(x.dim(1), kFewChannels)) return {};
  const Dims dims = permute(y.dims(), order);
  if (y.op() == Op::kConv) {
    // Many channels fill their vectors, and planes must then be wide enough to waste little on their halos.
    const int64_t reach = (window_of(node).size.back() - 1) * window_of(node).dilations.back();
    if (!provably_le(x.dim(1), kFewChannels) && provably_le(y.dim(-2) + 1, 4 * reach)) return {};
    const Value planar = add_value(Op::kPlanarConv, {x, y.operand(1)}, node.attributes(), {y.dtype(), dims});
    return suits_planar_conv(planar.node()) ? planar : Value();
  }
  // Each plane is an image of one channel.
  const auto as_images = [&](Dims image) {
    image.front() *= std::exchange(image.back(), 1);
    return image;
  };
  return reshaped(rebuild(node, {reshaped(x, as_images(y.operand(0).dims()))}, as_images(y.dims())), dims);
}

/// Builds the channels-first form of one conv or pool and the maps that follow it.
class Epilogue {
 public:
  /// Null if there is none.
  Value reorder(Value value) {
    const Ints order = channels_first_order(value.rank());
    if (const auto found = reordered_.find(value); found != reordered_.end()) return found->second;
    if (value.op() == Op::kBroadcast || is_constant_expression(value)) return permuted(value, order);
    if (value.op() == Op::kTranspose) {
      const Value source = permuted(value, order);
      return source.op() == Op::kTranspose ? Value() : source;
    }
    if (value.op() == Op::kConv || value.op() == Op::kPool) {
      has_window_ = true;
      return reordered_[value] = planar_form_of(value);
    }
    if (value.op() != Op::kMap || ++maps_ > kMostMaps) return {};
    Values operands;
    for (const Value operand : value.node().operands()) {
      if (!operands.emplace_back(reorder(operand))) return {};
    }
    return reordered_[value] = rebuild(value.node(), operands, permute(value.dims(), order));
  }

  /// Whether it has met a window, and nothing but `root` needs what has been reordered.
  bool serves_only(Value root) const {
    const auto is_inside = [&](const Use& use) {
      return use.user == &root.node() || (use.user->op() == Op::kMap && reordered_.contains(use.user->result()));
    };
    return has_window_ && std::ranges::all_of(reordered_, [&](const auto& entry) {
             return std::ranges::all_of(entry.first.uses(), is_inside);
           });
  }

 private:
  ValueMap<Value> reordered_;
  size_t maps_ = 0;
  bool has_window_ = false;
};

Outcome make_planar(Rewriter& rewriter, Value root) {
  // One channel is in both orders at once.
  if (root.op() == Op::kConv && root.dim(-1) == 1) {
    const Value planar = planar_form_of(root);
    return planar ? rewriter.replace(root, reshaped(planar, root.dims())) : Outcome::no_match();
  }
  // So is one pixel.
  if (root.op() == Op::kPool && compute_type(root.dtype()) == DType::kFloat32) {
    const Value totals = pool_of_whole_planes(root);
    return totals ? rewriter.replace(root, totals) : Outcome::no_match();
  }
  if (root.op() != Op::kTranspose || root.rank() < 3 || permutation_of(root) != channels_first_order(root.rank()))
    return Outcome::no_match();
  Epilogue epilogue;
  const Value planar = epilogue.reorder(root.operand(0));
  return planar && epilogue.serves_only(root) ? rewriter.replace(root, planar) : Outcome::no_match();
}

}  // namespace

bool suits_planar_conv(const Node& conv) {
  const Dim channels = conv.operand(1).dim(-1);
  return compute_type(conv.result().dtype()) == DType::kFloat32 && !conv.attributes().flag("transposed") &&
         provably_le(1, channels) && provably_le(channels, kFewChannels) &&
         suits_padded_planes(window_of(conv), conv.result().dim(-1));
}

Rule keep_images_planar() { return {"keep_images_planar", make_planar}; }

}  // namespace camshaft::cpu
