#include "plan/rounds.h"

#include <algorithm>

namespace camshaft {
namespace {

/// Round r's host work is at time 2r, and its device work at 2r + 1.
using Time = size_t;

bool is_host_time(Time time) { return time % 2 == 0; }

struct Timed {
  const KernelGroup* group = nullptr;
  Time time = 0;
  bool reads_only_constants = false;
};

std::vector<Timed> earliest_times(const Groups& groups, const std::function<bool(const Node&)>& runs_apart) {
  std::vector<Timed> all;
  ValueMap<Timed> producers;
  std::unordered_map<Dim, Time, DimHash> time_of_symbol;
  for (const KernelGroup* group : groups) {
    const bool is_apart = group->anchor != nullptr && runs_apart(*group->anchor);
    Timed timed{.group = group, .reads_only_constants = !is_apart};
    for (const Value input : group->inputs) {
      if (input.op() == Op::kConstant) continue;
      const Timed& producer = producers[input];
      timed.time = std::max(timed.time, producer.time);
      timed.reads_only_constants &= producer.reads_only_constants;
    }
    for (const Dim& symbol : symbols_of(*group)) timed.time = std::max(timed.time, time_of_symbol[symbol]);
    if (is_host_time(timed.time) != is_apart) ++timed.time;

    for (const Value output : group->outputs) producers[output] = timed;
    if (is_apart) {
      for (const Dim& symbol : group->anchor->defined_symbols()) time_of_symbol[symbol] = timed.time;
    }
    all.push_back(timed);
  }
  return all;
}

void delay_work_on_constants(std::vector<Timed>& all) {
  ValueMap<Time> first_read;
  for (auto timed = all.rbegin(); timed != all.rend(); ++timed) {
    if (timed->reads_only_constants) {
      std::optional<Time> needed;
      for (const Value output : timed->group->outputs) {
        const auto read = first_read.find(output);
        if (read != first_read.end()) needed = std::min(needed.value_or(read->second), read->second);
      }
      if (needed) timed->time = is_host_time(*needed) ? *needed - 1 : *needed;
    }
    for (const Value input : timed->group->inputs) {
      Time& read = first_read.try_emplace(input, timed->time).first->second;
      read = std::min(read, timed->time);
    }
  }
}

}  // namespace

Rounds split_into_rounds(const Groups& groups, const Values& results,
                         const std::function<bool(const Node&)>& runs_apart) {
  std::vector<Timed> all = earliest_times(groups, runs_apart);
  delay_work_on_constants(all);

  Rounds split{.crossing = ValueSet(results.begin(), results.end())};
  ValueMap<Time> made_at;
  for (const Timed& timed : all) {
    for (const Value input : timed.group->inputs) {
      if (made_at[input] != timed.time) split.crossing.insert(input);
    }
    for (const Value output : timed.group->outputs) made_at[output] = timed.time;
    split.rounds.resize(std::max(split.rounds.size(), timed.time / 2 + 1));
    Round& round = split.rounds[timed.time / 2];
    (is_host_time(timed.time) ? round.apart : round.on_device).push_back(timed.group);
  }
  return split;
}

}  // namespace camshaft
