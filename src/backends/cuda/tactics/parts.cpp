#include "backends/cuda/tactics/parts.h"

#include <algorithm>

#include "backends/cuda/tactics/propose.h"

namespace camshaft::cuda {
namespace {

constexpr size_t kWorkspaceAlignment = 256;

/// What the second part makes.
enum class Second { kResult, kSecondOutput, kSummary };

class TwoPartCall : public TacticCall {
 public:
  /// With no `between_bytes`, the first part writes to outputs[0].
  TwoPartCall(std::unique_ptr<TacticCall> first, std::unique_ptr<TacticCall> second, size_t between_bytes,
              Second second_makes)
      : first_(std::move(first)),
        second_(std::move(second)),
        between_bytes_(between_bytes),
        second_makes_(second_makes) {}

  size_t workspace_bytes() const override {
    return between_bytes_ + std::max(first_->workspace_bytes(), second_->workspace_bytes());
  }

  bool uses_library() const override { return first_->uses_library() || second_->uses_library(); }

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    const CUdeviceptr between = between_bytes_ > 0 ? buffers.workspace : buffers.outputs.front();
    Buffers share{buffers.inputs, {between}, buffers.workspace + between_bytes_, buffers.fault};
    first_->enqueue(queue, share);
    if (second_makes_ == Second::kSummary) share.inputs.clear();
    share.inputs.push_back(between);
    share.outputs.assign(buffers.outputs.begin() + (second_makes_ == Second::kResult ? 0 : 1), buffers.outputs.end());
    second_->enqueue(queue, share);
  }

  void save(PlanCache& cache) const override {
    first_->save(cache);
    second_->save(cache);
  }

 private:
  std::unique_ptr<TacticCall> first_;
  std::unique_ptr<TacticCall> second_;
  size_t between_bytes_;
  Second second_makes_;
};

class TwoPartTactic : public Tactic {
 public:
  TwoPartTactic(const KernelGroup& group, GroupPart first, GroupPart second)
      : group_(group), first_(std::move(first)), second_(std::move(second)) {}

  std::string name() const override { return first_.tactic->name() + " + " + second_.tactic->name(); }

  std::string kind() const override { return first_.tactic->kind() + " + " + second_.tactic->kind(); }

  DeviceFunctions functions() const override {
    DeviceFunctions functions = first_.tactic->functions();
    for (auto& function : second_.tactic->functions()) functions.push_back(std::move(function));
    return functions;
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& cache) const override {
    auto first = first_.tactic->prepare(gpu, bindings, cache);
    auto second = first ? second_.tactic->prepare(gpu, bindings, cache) : nullptr;
    if (!second) return nullptr;
    const Value between = first_.group->outputs.front();
    const Value output = group_.outputs.front();
    // An epilogue reads each element where it writes one, so it can work in place.
    const bool is_in_place = second_.group->anchor == nullptr && size_of(between.dtype()) == size_of(output.dtype()) &&
                             group_.pairs.empty() && group_.output_spacing.is_dense();
    const Second second_makes = second_.group->outputs.front() == output ? Second::kResult
                                : group_.summary != nullptr              ? Second::kSummary
                                                                         : Second::kSecondOutput;
    size_t bytes = 0;
    if (second_makes == Second::kResult && !is_in_place) {
      bytes = (bindings.evaluate(between.element_count()) * size_of(between.dtype()) / kWorkspaceAlignment + 1) *
              kWorkspaceAlignment;
    }
    return std::make_unique<TwoPartCall>(std::move(first), std::move(second), bytes, second_makes);
  }

 private:
  const KernelGroup& group_;
  GroupPart first_;
  GroupPart second_;
};

GroupPart likeliest_part(KernelGroup piece, const Target& target) {
  auto group = std::make_shared<const KernelGroup>(std::move(piece));
  return {group, std::move(propose_tactics(*group, target).front())};
}

}  // namespace

// Each part keeps all the nodes, so that all number the symbols and fault sites alike. A kernel computes only those
// that lie between its outputs and its inputs.

std::shared_ptr<const KernelGroup> head_of(const KernelGroup& group, Value end, const Spacing& spacing) {
  return std::make_shared<const KernelGroup>(KernelGroup{.anchor = group.anchor,
                                                         .nodes = group.nodes,
                                                         .inputs = group.inputs,
                                                         .outputs = {end},
                                                         .output_spacing = spacing,
                                                         .input_spacings = group.input_spacings});
}

GroupPart prologue_part(const KernelGroup& group, Value operand, const Target& target) {
  return likeliest_part(
      {.nodes = group.nodes, .inputs = group.inputs, .outputs = {operand}, .input_spacings = group.input_spacings},
      target);
}

std::shared_ptr<const KernelGroup> after_prologue(const KernelGroup& group, Value operand) {
  auto rest = std::make_shared<KernelGroup>(group);
  rest->inputs.push_back(operand);
  return rest;
}

GroupPart epilogue_part(const KernelGroup& group, Value end, const Target& target) {
  KernelGroup piece{.nodes = group.nodes,
                    .inputs = group.inputs,
                    .outputs = group.outputs,
                    .output_spacing = group.output_spacing,
                    .input_spacings = group.input_spacings};
  piece.inputs.push_back(end);
  return likeliest_part(std::move(piece), target);
}

GroupPart second_output_part(const KernelGroup& group, const Target& target) {
  KernelGroup piece{.nodes = group.nodes,
                    .inputs = group.inputs,
                    .outputs = {group.outputs.back()},
                    .input_spacings = group.input_spacings};
  piece.input_spacings.resize(piece.inputs.size());
  piece.inputs.push_back(group.outputs.front());
  piece.input_spacings.push_back(group.output_spacing);
  return likeliest_part(std::move(piece), target);
}

GroupPart summary_part(const KernelGroup& group, const Target& target) {
  return likeliest_part({.anchor = group.summary,
                         .nodes = group.nodes,
                         .inputs = {group.outputs.front()},
                         .outputs = group.summary->results(),
                         .input_spacings = {group.output_spacing}},
                        target);
}

std::unique_ptr<Tactic> two_part_tactic(const KernelGroup& group, GroupPart first, GroupPart second) {
  return std::make_unique<TwoPartTactic>(group, std::move(first), std::move(second));
}

}  // namespace camshaft::cuda
