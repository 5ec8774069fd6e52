#include "backends/cuda/tactics/tactics.h"

#include "backends/cuda/tactics/parts.h"

namespace camshaft::cuda {
namespace {

void propose_without_hopper(const KernelGroup& group, const Target& target, Tactics& tactics) {
  if (group.anchor == nullptr) return propose_loops(group, target, tactics);
  switch (group.anchor->op()) {
    case Op::kReduce:
    case Op::kMoments: return propose_reductions(group, target, tactics);
    case Op::kSoftmax:
    case Op::kNormalize: return propose_row_kernels(group, target, tactics);
    case Op::kPool: return propose_windows(group, target, tactics);
    case Op::kAttention: return propose_attention(group, target, tactics);
    case Op::kMatmul: propose_cublas(group, target, tactics); return propose_tiled_product(group, target, tactics);
    case Op::kConv:
      if (is_depthwise(*group.anchor)) {
        propose_depthwise(group, target, tactics);
        return propose_windows(group, target, tactics);
      }
      propose_cudnn(group, target, tactics);
      return propose_tiled_product(group, target, tactics);
    default: return propose_irregular(group, target, tactics);
  }
}

}  // namespace

bool computes_left_operand(const KernelGroup& group) {
  return group.anchor != nullptr && group.anchor->op() == Op::kMatmul && !strided_view(group.anchor->operand(0), group);
}

Tactics propose_tactics(const KernelGroup& group, const Target& target) {
  Tactics tactics;
  if (computes_left_operand(group)) {
    const Value operand = group.anchor->operand(0);
    const GroupPart prologue = prologue_part(group, operand, target);
    const auto rest = after_prologue(group, operand);
    for (auto& tactic : propose_tactics(*rest, target))
      tactics.push_back(two_part_tactic(group, prologue, {rest, std::move(tactic)}));
    // Absorbing the operand wins only at some sizes, so it waits to be timed.
    Tactics absorbing;
    propose_hopper(group, target, absorbing);
    tactics.insert(tactics.end() - 1, std::make_move_iterator(absorbing.begin()),
                   std::make_move_iterator(absorbing.end()));
    return tactics;
  }
  propose_hopper(group, target, tactics);
  if (group.summary == nullptr) {
    propose_without_hopper(group, target, tactics);
    return tactics;
  }
  propose_depthwise(group, target, tactics);
  const auto head = head_of(group, group.outputs.front());
  const GroupPart summary = summary_part(group, target);
  for (auto& tactic : propose_tactics(*head, target))
    tactics.push_back(two_part_tactic(group, {head, std::move(tactic)}, summary));
  return tactics;
}

}  // namespace camshaft::cuda
