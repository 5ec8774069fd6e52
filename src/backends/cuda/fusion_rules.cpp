#include "backends/cuda/fusion_rules.h"

#include <algorithm>

#include "backends/cuda/families/table.h"
#include "plan/backend.h"

namespace camshaft::cuda {
namespace {

/// Whether any family that supports the node says yes to `question`.
template <class Question, class... Arguments>
bool any_family(Question Family::*question, const Node& node, const Target& target, const Arguments&... arguments) {
  const Anchor anchor(&node, target);
  return std::ranges::any_of(families_for(anchor), [&](const Family* family) {
    return family->*question != nullptr && (family->*question)(anchor, arguments...);
  });
}

}  // namespace

bool CudaFusionRules::claims(const Node& composite) const { return any_family(&Family::claims, composite, target_); }

bool CudaFusionRules::computes_operand(const Node& anchor, int operand) const {
  return any_family(&Family::computes_operand, anchor, target_, operand);
}

bool CudaFusionRules::reads_strided(const Node& anchor, int operand, const StridedView& view) const {
  return any_family(&Family::reads_strided, anchor, target_, operand, view);
}

bool CudaFusionRules::takes_epilogue(const Node& anchor) const {
  return std::ranges::any_of(families_for({&anchor, target_}), &Family::takes_epilogue);
}

bool CudaFusionRules::takes_pairs(const Node& anchor) const {
  return std::ranges::any_of(families_for({&anchor, target_}), &Family::takes_pairs);
}

bool CudaFusionRules::takes_summary(const Node& anchor, const Node& summary) const {
  return any_family(&Family::takes_summary, anchor, target_, summary);
}

bool CudaFusionRules::takes_second_output(const Node& anchor) const {
  const Anchor asked(&anchor, target_);
  const std::vector<const Family*> families = families_for(asked);
  if (asked.product) return std::ranges::any_of(families, &Family::takes_second_output);
  return !families.empty() && std::ranges::all_of(families, &Family::takes_second_output);
}

bool CudaFusionRules::writes_spaced(const KernelGroup& group, const Spacing& spacing) const {
  // No access may straddle a gap, and the widest takes a pack or 16 bytes.
  const auto widest_access =
      std::max<int64_t>(kPackElements, static_cast<int64_t>(kKernelAlignment / size_of(group.outputs.front().dtype())));
  const Node* anchor = group.anchor;
  return (anchor == nullptr || (anchor->result_count() == 1 && takes_epilogue(*anchor))) &&
         spacing.keeps_packs(widest_access);
}

}  // namespace camshaft::cuda
