#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

bool transforms_channels(const Anchor& anchor, int operand) {
  // Each tile of columns transforms the operand again, so wide products lose more than the saved pass is worth.
  constexpr int64_t kMostColumns = 256;
  const ProductForm& form = *anchor.product;
  return operand == 0 && form.node->op() == Op::kMatmul && form.a.value.rank() == 2 && form.n.value() <= kMostColumns &&
         transformed_images(form.a.value);
}

bool reads_matrix(const Anchor& anchor, int operand, const StridedView& view) {
  if (!anchor.product || anchor.product->convolution || operand > 1) return false;
  const std::optional<MatrixLayout> layout = matrix_layout(anchor.node->operand(operand).dims(), view);
  const int64_t pack = depth_pack(anchor.product->a.dtype);
  if (!layout || !provably_multiple_of(view.offset, pack)) return false;
  // Tensor cores cannot transpose bytes.
  return !anchor.product->has_levels() || (layout->is_k_major && provably_multiple_of(layout->leading_stride, pack));
}

bool reads_image(const Anchor& anchor, int operand, const StridedView& view) {
  if (!anchor.product || !anchor.product->convolution || operand != 0) return false;
  const int64_t pack = depth_pack(anchor.product->a.dtype);
  const std::optional<Dim> stride = camshaft::row_stride(anchor.node->operand(0).dims(), view.strides);
  return stride && provably_multiple_of(*stride, pack) && provably_multiple_of(view.offset, pack);
}

bool takes_moments(const Anchor& anchor, const Node& reduction) {
  if (anchor.product->groups != 1) return false;
  const std::optional<Summary> summary = summary_of(*anchor.product, reduction);
  return summary && summary->kind == Summary::Kind::kMoments;
}

}  // namespace camshaft::cuda
