#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

bool reads_matrix(const Anchor& anchor, int operand, const StridedView& view) {
  return anchor.is(Op::kMatmul) && matrix_layout(anchor.node->operand(operand).dims(), view) &&
         provably_multiple_of(view.offset, kPackElements);
}

bool reads_image(const Anchor& anchor, int operand, const StridedView& view) {
  if (!anchor.is(Op::kConv) || operand != 0) return false;
  const std::optional<Dim> stride = camshaft::row_stride(anchor.node->operand(0).dims(), view.strides);
  return stride && provably_multiple_of(*stride, kPackElements) && provably_multiple_of(view.offset, kPackElements);
}

}  // namespace camshaft::cuda
