#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

bool reads_matrix(const Anchor& anchor, int operand, const StridedView& view) {
  return anchor.is(Op::kMatmul) && matrix_layout(anchor.node->operand(operand).dims(), view) &&
         provably_multiple_of(view.offset, kPackElements);
}

}  // namespace camshaft::cuda
