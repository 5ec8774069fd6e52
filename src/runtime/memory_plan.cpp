#include "runtime/memory_plan.h"

#include <camshaft/error.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>

namespace camshaft {
namespace {

/// Reachability takes steps^2 bits.
constexpr size_t kMaxSideBySideSteps = 4096;
/// Running branches side by side may always cost this much memory, and beyond it may double the arena.
constexpr size_t kSideBySideAllowanceBytes = size_t{256} << 20;
/// Bounds the search for a place. Beyond it, the smallest gap is forgotten.
constexpr size_t kMaxGaps = 512;
constexpr size_t kMaxArenaBytes = size_t{1} << 62;

/// Which steps are certain to have ended before each step starts.
class Ancestry {
 public:
  explicit Ancestry(const Dependencies& producers)
      : words_((producers.size() + 63) / 64), bits_(words_ * producers.size()), parents_(producers.size()) {
    std::vector<int> latest_first;
    for (size_t step = 0; step < producers.size(); ++step) {
      // Latest first, so that a producer which another one implies is already marked.
      latest_first = producers[step];
      std::ranges::sort(latest_first, std::greater());
      for (const int producer : latest_first) {
        if (!precedes(producer, static_cast<int>(step))) add_parent(step, producer);
      }
      std::ranges::reverse(parents_[step]);
    }
  }

  bool precedes(int earlier, int later) const {
    return (bits_[later * words_ + earlier / 64] >> earlier % 64 & 1) != 0;
  }
  Dependencies parents() && { return std::move(parents_); }

 private:
  void add_parent(size_t step, int parent) {
    parents_[step].push_back(parent);
    for (size_t word = 0; word < words_; ++word) bits_[step * words_ + word] |= bits_[parent * words_ + word];
    bits_[step * words_ + parent / 64] |= uint64_t{1} << parent % 64;
  }

  size_t words_;
  std::vector<uint64_t> bits_;
  Dependencies parents_;
};

/// Hands out the arena while the steps are walked in order.
class ArenaLayout {
 public:
  /// Without `ancestry`, each step ends before the next starts.
  explicit ArenaLayout(const Ancestry* ancestry) : ancestry_(ancestry) {}

  size_t size() const { return size_; }

  size_t take(size_t bytes, const Temporary& tenant) {
    std::optional<Run> best;
    Run run;
    for (size_t next = 0; next < gaps_.size();) {
      run = usable_run_at(next, tenant);
      next = std::max(run.last, next + 1);
      if (run.bytes >= bytes && (!best || rank(run, bytes) < rank(*best, bytes))) best = run;
    }
    if (best) return carve(best->first, bytes);
    const bool reaches_top = run.bytes > 0 && gaps_.back().end == size_;
    const size_t offset = reaches_top ? gaps_[run.first].begin : size_;
    if (reaches_top) gaps_.resize(run.first);
    if (bytes > kMaxArenaBytes - offset) throw Error("the tensors are too large for any memory", "use smaller inputs");
    size_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes, const Temporary& tenant) {
    auto gap = std::ranges::upper_bound(gaps_, offset, {}, &Gap::begin);
    gap = gaps_.insert(gap, {offset, offset + bytes, &tenant});
    if (ancestry_ == nullptr) merge_with_neighbors(gap);
    if (gaps_.size() > kMaxGaps) gaps_.erase(std::ranges::min_element(gaps_, {}, &Gap::bytes));
  }

 private:
  struct Gap {
    size_t begin = 0;
    size_t end = 0;
    const Temporary* last_tenant = nullptr;

    size_t bytes() const { return end - begin; }
  };
  /// Adjacent gaps [first, last).
  struct Run {
    size_t first = 0;
    size_t last = 0;
    size_t bytes = 0;
    int freed_at = 0;
  };

  /// Lower is better. The most recently freed memory is still in cache, but a small tensor must not break up a gap
  /// that a large one will want.
  static std::tuple<size_t, int> rank(const Run& run, size_t bytes) {
    return {run.bytes / 4 > bytes ? run.bytes : 0, -run.freed_at};
  }

  bool is_usable(const Gap& gap, const Temporary& tenant) const {
    if (ancestry_ == nullptr) return true;
    const std::vector<int>& users = gap.last_tenant->users;
    const auto follows_them = [&](int writer) {
      return std::all_of(users.rbegin(), users.rend(), [&](int user) { return ancestry_->precedes(user, writer); });
    };
    return follows_them(tenant.users.front()) && std::ranges::all_of(tenant.other_writers, follows_them);
  }

  Run usable_run_at(size_t first, const Temporary& tenant) const {
    Run run{.first = first, .last = first};
    for (; run.last < gaps_.size(); ++run.last) {
      const Gap& gap = gaps_[run.last];
      if (gap.begin != gaps_[first].begin + run.bytes || !is_usable(gap, tenant)) break;
      run.bytes += gap.bytes();
      run.freed_at = std::max(run.freed_at, gap.last_tenant->users.back());
    }
    return run;
  }

  size_t carve(size_t first, size_t bytes) {
    const auto begin = gaps_.begin() + static_cast<ptrdiff_t>(first);
    const size_t offset = begin->begin;
    auto kept = begin;
    while (kept != gaps_.end() && kept->end <= offset + bytes) ++kept;
    if (kept != gaps_.end()) kept->begin = std::max(kept->begin, offset + bytes);
    gaps_.erase(begin, kept);
    return offset;
  }

  void merge_with_neighbors(std::vector<Gap>::iterator gap) {
    if (const auto above = gap + 1; above != gaps_.end() && above->begin == gap->end) {
      gap->end = above->end;
      gaps_.erase(above);
    }
    if (gap != gaps_.begin() && (gap - 1)->end == gap->begin) {
      gap->begin = (gap - 1)->begin;
      gaps_.erase(gap - 1);
    }
  }

  const Ancestry* ancestry_;
  std::vector<Gap> gaps_;  ///< By address.
  size_t size_ = 0;
};

size_t padded_bytes(const Temporary& temporary) {
  return (temporary.bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}

MemoryPlan lay_out(std::span<const Temporary> temporaries, size_t step_count, const Ancestry* ancestry) {
  MemoryPlan plan;
  plan.offsets.resize(temporaries.size());
  ArenaLayout layout(ancestry);
  std::vector<std::vector<size_t>> ending_at(step_count);
  int ended_steps = 0;
  for (size_t index = 0; index < temporaries.size(); ++index) {
    const Temporary& temporary = temporaries[index];
    if (temporary.bytes == 0) continue;
    for (; ended_steps < temporary.users.front(); ++ended_steps) {
      for (const size_t ended : ending_at[ended_steps]) {
        layout.give_back(plan.offsets[ended], padded_bytes(temporaries[ended]), temporaries[ended]);
      }
    }
    plan.offsets[index] = layout.take(padded_bytes(temporary), temporary);
    ending_at[temporary.users.back()].push_back(index);
  }
  plan.arena_bytes = layout.size();
  return plan;
}

MemoryPlan plan_in_sequence(std::span<const Temporary> temporaries, size_t step_count) {
  MemoryPlan plan = lay_out(temporaries, step_count, nullptr);
  plan.after.resize(step_count);
  for (size_t step = 1; step < step_count; ++step) plan.after[step] = {static_cast<int>(step) - 1};
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Temporary> temporaries, const Dependencies& producers, bool side_by_side) {
  const size_t step_count = producers.size();
  if (!side_by_side || step_count > kMaxSideBySideSteps) return plan_in_sequence(temporaries, step_count);

  Ancestry ancestry(producers);
  MemoryPlan plan = lay_out(temporaries, step_count, &ancestry);
  if (plan.arena_bytes > kSideBySideAllowanceBytes) {
    MemoryPlan frugal = plan_in_sequence(temporaries, step_count);
    if (frugal.arena_bytes < plan.arena_bytes / 2) return frugal;
  }
  plan.after = std::move(ancestry).parents();
  return plan;
}

}  // namespace camshaft
