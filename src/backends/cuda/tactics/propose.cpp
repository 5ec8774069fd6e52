#include "backends/cuda/tactics/propose.h"

#include <algorithm>

#include "backends/cuda/families/table.h"
#include "backends/cuda/tactics/parts.h"
#include "base/check.h"

namespace camshaft::cuda {
namespace {

bool has_second_output(const Request& request) {
  return request.product && request.group.summary == nullptr && request.group.outputs.size() > 1;
}

/// The tactics of the families that can absorb all that the group holds.
Tactics propose_whole(const Request& request) {
  const Anchor anchor(request.group.anchor, request.target);
  const auto lacks = [&](const Family& family, int operand) {
    const bool is_computed =
        request.product && (operand == 0 ? request.product->computes_a : request.product->computes_b);
    return is_computed && (family.computes_operand == nullptr || !family.computes_operand(anchor, operand));
  };
  const Node* summary = request.group.summary;
  Tactics tactics;
  std::vector<std::string_view> proposers;
  for (const Family* family : families_for(anchor)) {
    if (std::ranges::count(proposers, family->yields_to) > 0) continue;
    if (lacks(*family, 0) || lacks(*family, 1)) continue;
    if (!request.group.pairs.empty() && !family->takes_pairs) continue;
    if (has_second_output(request) && !family->takes_second_output) continue;
    if (summary != nullptr && (family->takes_summary == nullptr || !family->takes_summary(anchor, *summary))) continue;
    const size_t earlier = tactics.size();
    family->propose(request, tactics);
    if (tactics.size() > earlier && !is_skipped(*tactics.back())) proposers.push_back(family->name);
  }
  return tactics;
}

Tactics propose_after_prologue(const KernelGroup& group, Value operand, const Target& target) {
  const GroupPart prologue = prologue_part(group, operand, target);
  const auto rest = after_prologue(group, operand);
  Tactics tactics = propose_tactics(*rest, target);
  for (auto& tactic : tactics) tactic = two_part_tactic(group, prologue, {rest, std::move(tactic)});
  return tactics;
}

Tactics propose_before_later_outputs(const KernelGroup& group, const Target& target) {
  const auto head = head_of(group, group.outputs.front(), group.output_spacing);
  const GroupPart rest = group.summary != nullptr ? summary_part(group, target) : second_output_part(group, target);
  Tactics tactics = propose_tactics(*head, target);
  for (auto& tactic : tactics) tactic = two_part_tactic(group, {head, std::move(tactic)}, rest);
  return tactics;
}

Tactics propose_before_pairs(const KernelGroup& group, const Target& target) {
  const auto head = head_of(group, group.anchor->result(), Spacing());
  const GroupPart rest = epilogue_part(group, group.anchor->result(), target);
  Tactics tactics = propose_tactics(*head, target);
  for (auto& tactic : tactics) tactic = two_part_tactic(group, {head, std::move(tactic)}, rest);
  return tactics;
}

}  // namespace

Tactics propose_tactics(const KernelGroup& group, const Target& target) {
  const Request request{group, target, describe_product(group, target.allow_tf32)};
  Tactics whole = propose_whole(request);
  const auto insert_whole = [&](Tactics& tactics, Tactics::iterator at) {
    tactics.insert(at, std::make_move_iterator(whole.begin()), std::make_move_iterator(whole.end()));
  };
  if (request.product && request.product->computes_a) {
    Tactics tactics = propose_after_prologue(group, request.product->a.value, target);
    // Absorbing the operand wins only at some sizes, so it waits to be timed.
    insert_whole(tactics, tactics.end() - 1);
    return tactics;
  }
  const bool computes_b = request.product && request.product->computes_b;
  const bool has_pairs = request.product && request.product->has_pairs;
  if (computes_b || has_pairs || group.summary != nullptr || has_second_output(request)) {
    Tactics tactics = computes_b  ? propose_after_prologue(group, request.product->b.value, target)
                      : has_pairs ? propose_before_pairs(group, target)
                                  : propose_before_later_outputs(group, target);
    insert_whole(tactics, tactics.begin());
    return tactics;
  }
  check(!whole.empty(), "a kernel family runs the group");
  return whole;
}

}  // namespace camshaft::cuda
