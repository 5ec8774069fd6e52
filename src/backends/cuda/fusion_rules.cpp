#include "backends/cuda/fusion_rules.h"

#include <algorithm>

#include "backends/cuda/product/matrix_layout.h"
#include "backends/cuda/tactics/tactics.h"

namespace camshaft::cuda {

bool CudaFusionRules::computes_operand(const Node& anchor, int operand) const {
  switch (anchor.op()) {
    case Op::kMatmul: return operand == 0 && hopper_takes_prologue(anchor, target_);
    case Op::kConv: return operand == 1 && is_depthwise(anchor);
    case Op::kAttention: return operand == 3;
    default: return true;
  }
}

bool CudaFusionRules::reads_strided(const Node& anchor, int operand, const StridedView& view) const {
  const auto is_aligned = [](const Dim& elements) { return provably_multiple_of(elements, 8); };
  switch (anchor.op()) {
    case Op::kMatmul: return matrix_layout(anchor.operand(operand).dims(), view) && is_aligned(view.offset);
    case Op::kAttention:
      return view.strides.back() == 1 && is_aligned(view.offset) &&
             std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
    default: return false;
  }
}

bool CudaFusionRules::takes_epilogue(const Node& anchor) const {
  const Op op = anchor.op();
  return op == Op::kMatmul || op == Op::kConv || op == Op::kPool || op == Op::kReduce || op == Op::kSoftmax ||
         op == Op::kNormalize;
}

bool CudaFusionRules::takes_summary(const Node& anchor, const Node& summary) const {
  return hopper_takes_summary(anchor, summary, target_) || depthwise_takes_summary(anchor, summary);
}

}  // namespace camshaft::cuda
