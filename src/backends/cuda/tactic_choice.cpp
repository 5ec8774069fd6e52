#include "backends/cuda/tactic_choice.h"

#include <algorithm>

#include "backends/cuda/tactics/propose.h"
#include "base/hash.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr size_t kMostPreparedShapes = 512;
/// Leaves room below 2^31 for a block's overshoot, and for sums of two positions.
constexpr int64_t kLargestNarrowIndex = int64_t{1} << 30;

/// The general path is never skipped.
Tactics allowed_tactics(const KernelGroup& group, const Target& target) {
  Tactics tactics = propose_tactics(group, target);
  const auto general = tactics.end() - 1;
  tactics.erase(std::remove_if(tactics.begin(), general, [](const auto& tactic) { return is_skipped(*tactic); }),
                general);
  return tactics;
}

Dims element_counts_of(const KernelGroup& group) {
  std::unordered_set<Dim, DimHash> counts;
  const auto add_span = [&](Value value, const Spacing& spacing) {
    counts.insert(value.element_count());
    counts.insert(spacing.span_of(value.element_count()));
  };
  for (size_t slot = 0; slot < group.inputs.size(); ++slot) add_span(group.inputs[slot], group.input_spacing(slot));
  add_span(group.outputs.front(), group.output_spacing);
  for (const Node* node : group.nodes) {
    for (const Value result : node->results()) counts.insert(result.element_count());
  }
  return {counts.begin(), counts.end()};
}

}  // namespace

TacticChoice::TacticChoice(const KernelGroup& group, std::string_view structure, Target target, PlanCache& cache)
    : group_(group),
      target_(std::move(target)),
      wide_target_(target_),
      cache_(cache),
      key_(fmt::format("tactic {} tf32={} skip={} {}", target_.name, target_.allow_tf32, skipped_words(),
                       fingerprint(structure))),
      symbols_(symbols_of(group)),
      element_counts_(element_counts_of(group)) {
  wide_target_.wide_indices = true;
  target_.wide_indices = symbols_.empty() && needs_wide_indices({}, {});
  tactics_ = allowed_tactics(group_, target_);
  general_ = tactics_.back().get();
}

std::vector<const Tactic*> TacticChoice::candidates(int effort) const {
  // The first kind is the likeliest to win, so it gets the most tries.
  constexpr int kOfFirstKind[] = {1, 2, 6, kMostOfOneKind};
  constexpr int kOfOtherKinds[] = {0, 1, 2, kMostOfOneKind};
  effort = std::clamp(effort, 0, 3);
  return first_few(kOfFirstKind[effort], kOfOtherKinds[effort]);
}

std::vector<const Tactic*> TacticChoice::first_few(int of_first_kind, int of_other_kinds) const {
  std::unordered_map<std::string, int> taken;
  std::vector<const Tactic*> chosen;
  for (const auto& tactic : tactics_) {
    const std::string kind = tactic->kind();
    const int most = kind == preferred().kind() || (tactic->is_searched_widely && of_other_kinds > 1) ? of_first_kind
                                                                                                      : of_other_kinds;
    if (tactic.get() != general_ && taken[kind]++ < most) chosen.push_back(tactic.get());
  }
  chosen.push_back(general_);
  return chosen;
}

std::vector<const Tactic*> TacticChoice::first_choices() const {
  std::vector<const Tactic*> chosen;
  for (const auto& tactic : tactics_) {
    chosen.push_back(tactic.get());
    if (symbols_.empty() || !tactic->has_conditions()) break;
  }
  return chosen;
}

void TacticChoice::prefer(const std::function<bool(const Tactic&)>& is_it) {
  std::stable_partition(tactics_.begin(), tactics_.end(), [&](const auto& tactic) { return is_it(*tactic); });
}

bool TacticChoice::recall(int effort) {
  const std::optional<std::string> record = cache_.find(key_);
  if (!record || record->size() < 2 || record->front() - '0' < effort) return false;
  const std::string name = record->substr(2);
  prefer([&](const Tactic& tactic) { return tactic.name() == name; });
  return preferred().name() == name;
}

void TacticChoice::choose(const Tactic& tactic, int effort) {
  prefer([&](const Tactic& other) { return &other == &tactic; });
  cache_.store(key_, fmt::format("{} {}", std::clamp(effort, 0, 3), tactic.name()));
}

bool TacticChoice::needs_wide_indices(const Bindings& bindings, const Ints& symbol_values) const {
  const auto is_large = [](int64_t number) { return number > kLargestNarrowIndex || number < -kLargestNarrowIndex; };
  return std::ranges::any_of(symbol_values, is_large) ||
         std::ranges::any_of(element_counts_, [&](const Dim& count) { return is_large(bindings.evaluate(count)); });
}

TacticChoice::Prepared TacticChoice::prepare(const Gpu& gpu, Ints symbol_values) {
  const std::lock_guard lock(mutex_);
  if (const auto found = prepared_.find(symbol_values); found != prepared_.end()) return found->second;

  Bindings bindings;
  for (size_t i = 0; i < symbols_.size(); ++i) bindings.bind(symbols_[i], symbol_values[i]);
  const ContextScope scope(gpu.context());
  const bool is_wide = !target_.wide_indices && needs_wide_indices(bindings, symbol_values);
  if (is_wide && wide_tactics_.empty()) wide_tactics_ = allowed_tactics(group_, wide_target_);
  for (const auto& tactic : is_wide ? wide_tactics_ : tactics_) {
    try {
      if (saved_.insert(tactic.get()).second) {
        for (const auto& function : tactic->functions()) function->save(cache_);
      }
      std::unique_ptr<const TacticCall> made = tactic->prepare(gpu, bindings, cache_);
      if (!made) continue;
      // A library's plan may hold something of the context's.
      std::shared_ptr<const TacticCall> call =
          made->uses_library() ? gpu.own(made.release(), std::default_delete<const TacticCall>()) : std::move(made);
      if (symbols_.empty()) call->save(cache_);
      if (prepared_.size() == kMostPreparedShapes) {
        // An arbitrary one makes room, which unlike the oldest leaves most of a longer cycle of shapes in place.
        const auto next = prepared_.lower_bound(symbol_values);
        prepared_.erase(next != prepared_.end() ? next : prepared_.begin());
      }
      return prepared_[std::move(symbol_values)] = {std::move(call), tactic.get()};
    } catch (const Error& error) {
      if (tactic.get() == general_) throw;
      log_unusable(*tactic, error);
    }
  }
  throw Error(fmt::format("{} is too large for the GPU's kernels", describe(group_)), "use smaller inputs");
}

}  // namespace camshaft::cuda
