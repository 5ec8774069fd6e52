// Brings nodes into the forms that the sampling kernels run best.
#include "backends/cuda/families/sample/sample_rewrites.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/composites.h"
#include "plan/kernel_group.h"

namespace camshaft::cuda {
namespace {

/// `indices` along `axes` alone, or null unless they are the same all along the others.
Value only_along(Value indices, const Ints& axes) {
  const Value source = indices.op() == Op::kBroadcast ? indices.operand(0) : indices;
  Dims all(indices.rank(), 1);
  Dims own;
  for (const int64_t axis : axes) all[axis] = own.emplace_back(indices.dims()[axis]);
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (source.dim(axis) != 1 && std::ranges::count(axes, axis) == 0) return {};
  }
  return reshape(broadcast(cast(source, DType::kInt64), all), own);
}

/// The maximum over gathered rows and columns, as in MaxRoiPool, where small bins repeat their last row and column to
/// match the largest. A reduction would read those again, and a sample skips them.
Outcome sample_largest_pixels(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kReduce || combiner_of(root.node()) != Combiner::kMax || root.rank() != 6 ||
      compute_type(root.dtype()) != DType::kFloat32 || root.node().attributes().ints("axes") != Ints{3, 4}) {
    return Outcome::no_match();
  }
  const Value pixels = root.operand(0);
  if (pixels.op() != Op::kGather || pixels.node().operand_count() != 4 || axis_of(pixels.node()) != 0 ||
      pixels.operand(0).rank() != 4) {
    return Outcome::no_match();
  }
  const Value images = only_along(pixels.operand(1), {0});
  const Value rows = only_along(pixels.operand(2), {0, 1, 3});
  const Value columns = only_along(pixels.operand(3), {0, 2, 4});
  if (!images || !rows || !columns) return Outcome::declined("the rows and columns are not indexed apart");
  const auto unweighted = [](Value indices) {
    return WeightedIndices{indices, full(indices.graph(), {DType::kFloat32, indices.dims()}, 1)};
  };
  const Node& sums = sample(pixels.operand(0), images, unweighted(rows), unweighted(columns)).node();
  const Value largest = rebuild(sums, sums.operands(), sums.result().dims(), {{"largest", int64_t{1}}});
  return rewriter.replace(root, reshape(largest, root.dims()));
}

/// Scattered loads cost the same whatever their width. So a picture that is being made channels-last in any case gains
/// a fourth channel, and each pixel is then one load.
Outcome pad_sampled_pictures(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kSample || root.dim(3) != 3) return Outcome::no_match();
  Values operands = root.node().operands();
  const Value x = operands.front();
  if ((x.op() == Op::kReshape ? x.operand(0) : x).op() != Op::kTranspose || !x.has_one_use())
    return Outcome::no_match();
  const double reads =
      typical_count(operands[2]) * typical_count(operands[4]) / std::max(typical_count(operands[1]), 1.0);
  if (reads < typical_count(x) / 3) return Outcome::declined("few of the pixels are read");
  operands.front() = pad(x, {0, 0, 0, 0}, {0, 0, 0, 1}, 0.0);
  const Value padded = rebuild(root.node(), operands, {root.dim(0), root.dim(1), root.dim(2), 4});
  return rewriter.replace(root, slice_axis(padded, 3, 0, 3));
}

}  // namespace

Rules sample_rewrites(const Target& /*target*/) {
  return {{"sample_largest_pixels", sample_largest_pixels}, {"pad_sampled_pictures", pad_sampled_pictures}};
}

}  // namespace camshaft::cuda
