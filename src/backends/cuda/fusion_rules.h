#pragma once

#include "backends/cuda/target.h"
#include "plan/kernel_group.h"

namespace camshaft::cuda {

/// The kernel families' answers, taken together.
class CudaFusionRules : public FusionRules {
 public:
  explicit CudaFusionRules(const Target& target) : target_(target) {}

  /// Whether a composite stays whole.
  bool claims(const Node& composite) const;
  bool computes_operand(const Node& anchor, int operand) const override;
  bool reads_strided(const Node& anchor, int operand, const StridedView& view) const override;
  bool takes_epilogue(const Node& anchor) const override;
  bool takes_summary(const Node& anchor, const Node& summary) const override;
  /// Neighbouring threads' loads meet in the first-level cache. Four let a bilinear resize run as one kernel.
  int most_repeated_loads() const override { return 4; }
  bool takes_pairs(const Node& anchor) const override;
  bool takes_second_output(const Node& anchor) const override;
  bool writes_spaced(const KernelGroup& group, const Spacing& spacing) const override;

 private:
  const Target& target_;
};

}  // namespace camshaft::cuda
