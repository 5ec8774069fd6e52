#include "backends/cuda/families/hopper/merge_narrow_groups.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/lowering/plain_conv.h"
#include "backends/cuda/lowering/product_cost.h"
#include "backends/cuda/product/form.h"
#include "base/dtypes.h"
#include "base/rounding.h"
#include "ir/builder.h"

namespace camshaft::cuda::hopper {
namespace {

/// How many of a convolution's groups to make one.
int64_t best_merge(int64_t groups, int64_t channels, int64_t columns) {
  constexpr int64_t kWidestMerged = 256;
  constexpr int64_t kTileColumnStep = 32;
  int64_t best = 1;
  double best_cost = std::numeric_limits<double>::infinity();
  for (int64_t count = 1; count == 1 || count * std::max(channels, columns) <= kWidestMerged; ++count) {
    const bool is_whole_packs = count * channels % kPackElements == 0 && count * columns % kPackElements == 0;
    if (groups % count != 0 || (!is_whole_packs && count != groups)) continue;
    for (const int64_t tile_depth : {32, 64}) {
      const int64_t depth = round_up(count * channels, tile_depth);
      const double cost = product_cost(groups / count, depth, round_up(count * columns, kTileColumnStep));
      if (cost < best_cost) std::tie(best, best_cost) = std::pair(count, cost);
    }
  }
  return best;
}

}  // namespace

Outcome merge_narrow_groups(Rewriter& rewriter, Value root, const Target& target) {
  if (root.op() != Op::kConv || root.rank() > 4) return Outcome::no_match();
  const Node& node = root.node();
  const Value weights = node.operand(1);
  const int64_t groups = node.attributes().integer("groups");
  if (groups == 1 || !target.rounds_products_of(weights.dtype()) || weights.op() != Op::kConstant ||
      weights.element_count() == 0 || node.attributes().flag("transposed") || is_depthwise(node))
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

}  // namespace camshaft::cuda::hopper
