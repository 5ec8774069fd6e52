#include "plan/join_second_outputs.h"

#include <algorithm>

#include "base/dtypes.h"

namespace camshaft {
namespace {

/// The one tensor that a loop maps, element by element, or null.
Value mapped_by(const KernelGroup& loop) {
  if (loop.anchor != nullptr || loop.view_offset) return {};
  const Value output = loop.outputs.front();
  // Only a first output can be written into a concat.
  const auto joins = [](const Use& use) { return use.user->op() == Op::kConcat; };
  if (std::ranges::any_of(output.uses(), joins)) return {};
  if (compute_type(output.dtype()) != DType::kFloat32 && !output.is_map(ScalarFunction::kSaturate)) return {};
  const auto varies = [](Value input) { return input.op() != Op::kConstant; };
  if (std::ranges::count_if(loop.inputs, varies) != 1) return {};
  const Value source = *std::ranges::find_if(loop.inputs, varies);
  const auto gathers = [](const Node* node) { return node->op() == Op::kGather; };
  if (!is_float(source.dtype()) || source.element_count() != output.element_count()) return {};
  return keeps_positions(loop, source) && std::ranges::none_of(loop.nodes, gathers) ? source : Value();
}

/// Another symbol may be read from data only after the maker has run.
bool uses_no_other_symbols(const KernelGroup& loop, const KernelGroup& maker) {
  const Dims known = symbols_of(maker);
  return std::ranges::all_of(symbols_of(loop),
                             [&](const Dim& symbol) { return std::ranges::count(known, symbol) > 0; });
}

template <class T>
void append_new(std::vector<T>& to, const std::vector<T>& from) {
  for (const T& item : from) {
    if (std::ranges::count(to, item) == 0) to.push_back(item);
  }
}

}  // namespace

void join_second_outputs(std::vector<KernelGroup>& groups, const FusionRules& rules) {
  ValueMap<KernelGroup*> makers;
  for (KernelGroup& group : groups) {
    if (group.outputs.empty()) continue;
    if (group.anchor != nullptr && group.outputs.size() == 1 && group.pairs.empty() &&
        rules.takes_second_output(*group.anchor)) {
      makers.emplace(group.outputs.front(), &group);
    }
    const Value source = mapped_by(group);
    const auto maker = source ? makers.find(source) : makers.end();
    if (maker == makers.end() || !uses_no_other_symbols(group, *maker->second)) continue;
    std::erase(group.inputs, source);
    append_new(maker->second->nodes, group.nodes);
    append_new(maker->second->inputs, group.inputs);
    maker->second->outputs.push_back(group.outputs.front());
    makers.erase(maker);
    group.nodes.clear();
  }
  std::erase_if(groups, [](const KernelGroup& group) { return group.nodes.empty(); });
}

}  // namespace camshaft
