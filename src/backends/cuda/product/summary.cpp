#include "backends/cuda/product/summary.h"

#include "base/dtypes.h"

namespace camshaft::cuda {
namespace {

/// Moments of [images, pixels..., groups, channels in a group], over all but the images and groups.
std::optional<Summary> grouped_moments(const ProductForm& form, const Node& moments) {
  const Value x = moments.operand(0);
  if (x.rank() < 3) return std::nullopt;
  const Value mean = moments.result();
  const bool keeps_last = mean.dim(-1) != 1;
  const Dim groups = keeps_last ? x.dim(-1) : x.dim(-2);
  const auto channels = (keeps_last ? groups : groups * x.dim(-1)).constant();
  if (!channels || *channels == 0 || mean.dim(0) != x.dim(0) || mean.element_count() != x.dim(0) * groups ||
      (!keeps_last && mean.dim(-2) != groups) || !provably_multiple_of(form.columns(), *channels)) {
    return std::nullopt;
  }
  const bool splits_by_image =
      form.convolution ? form.batch == x.dim(0) : form.node->result().rank() == 2 && form.m % x.dim(0) == 0;
  if (!splits_by_image) return std::nullopt;
  return Summary{Summary::Kind::kMoments, x.dim(0), groups.value(), *channels, moments.attributes().real("epsilon")};
}

std::optional<Summary> channel_means(const ProductForm& form, const Node& reduce) {
  const auto channels = form.columns().constant();
  const auto keeps_ends = [&](Value value) {
    return value.rank() >= 3 && value.dim(0) == form.batch && value.dim(-1) == *channels;
  };
  const Value mean = reduce.result();
  if (!form.convolution || !channels || combiner_of(reduce) != Combiner::kMean ||
      compute_type(mean.dtype()) != DType::kFloat32 || !keeps_ends(reduce.operand(0)) || !keeps_ends(mean) ||
      mean.element_count() != form.batch * *channels) {
    return std::nullopt;
  }
  return Summary{Summary::Kind::kMean, form.batch, *channels, *channels};
}

}  // namespace

std::optional<Summary> summary_of(const ProductForm& form, const Node& reduction) {
  return reduction.op() == Op::kMoments ? grouped_moments(form, reduction) : channel_means(form, reduction);
}

}  // namespace camshaft::cuda
