#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// The tactics for all the groups of one structure, in order of preference. Thread-safe once chosen.
class TacticChoice {
 public:
  struct Prepared {
    std::shared_ptr<const TacticCall> call;
    const Tactic* tactic = nullptr;
  };

  /// `group` stands for them all. It and `cache` outlive the choice.
  TacticChoice(const KernelGroup& group, std::string_view structure, Target target, PlanCache& cache);

  const KernelGroup& group() const { return group_; }
  const Tactic& preferred() const { return *tactics_.front(); }
  const Tactic& general() const { return *general_; }
  /// The first few of each kind, and the general path last.
  std::vector<const Tactic*> candidates(int effort) const;
  /// The preferred one, and those that take over at the shapes which it is not meant for.
  std::vector<const Tactic*> first_choices() const;
  /// The first of each kind. Which of them a card ends up with depends on its libraries and on the shapes.
  std::vector<const Tactic*> fallbacks() const { return first_few(1, 1); }

  /// Prefers what the cache recorded at this effort or a higher one, if it did.
  bool recall(int effort);
  /// Prefers a tactic that has been timed, and has the cache record it.
  void choose(const Tactic& tactic, int effort);

  /// The first tactic that runs at these values of symbols_of(group()). What that needs goes to the cache.
  Prepared prepare(const Gpu& gpu, Ints symbol_values);

 private:
  std::vector<const Tactic*> first_few(int of_first_kind, int of_other_kinds) const;
  void prefer(const std::function<bool(const Tactic&)>& is_it);
  bool needs_wide_indices(const Bindings& bindings, const Ints& symbol_values) const;

  const KernelGroup& group_;
  Target target_;
  Target wide_target_;
  PlanCache& cache_;
  std::string key_;
  Dims symbols_;
  Dims element_counts_;  ///< Of the group's values and their spans, each once.
  Tactics tactics_;
  const Tactic* general_;
  std::mutex mutex_;
  Tactics wide_tactics_;
  std::unordered_set<const Tactic*> saved_;
  std::map<Ints, Prepared> prepared_;
};

}  // namespace camshaft::cuda
