#include "runtime/forecast.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace camshaft {
namespace {

/// A graph that cannot be adapted costs more than it saves, so another is tried only after this many runs.
constexpr int kRunsBetweenGraphs = 16;

}  // namespace

std::optional<SegmentInstance> Forecast::take(const Segment& segment, const SymbolTable& symbols) {
  Expected& expected = segments_[segment.cache];
  if (!expected.instance || !symbols.match(segment.key, expected.key)) return std::nullopt;
  return std::exchange(expected.instance, std::nullopt);
}

void Forecast::prepare_next_run(SymbolTable& symbols, std::vector<ShapeCache<SegmentInstance>>& caches) {
  const Plan& plan = program_.plan();
  const bool is_first = last_values_.empty();
  last_values_.resize(plan.symbols.size());
  for (int symbol = 0; symbol < std::ssize(last_values_); ++symbol) {
    const int64_t value = symbols[symbol];
    const int64_t next = 2 * value - std::exchange(last_values_[symbol], value);
    if (!is_first && next > value && symbols.allows(symbol, next)) symbols.set(symbol, next);
  }
  for (const Task& task : plan.main.tasks) {
    const auto* const segment = std::get_if<Segment>(&task.work);
    if (segment == nullptr || caches[segment->cache].is_latest(segment->key, symbols)) continue;
    try {
      prepare(*segment, symbols, caches[segment->cache].latest());
    } catch (const Error& error) {
      // The guards have not seen these shapes, which may never come.
      log_message(LogLevel::kDebug, error.what());
    }
  }
}

void Forecast::prepare(const Segment& segment, SymbolTable& symbols, SegmentInstance& latest) {
  Expected& expected = segments_[segment.cache];
  const bool was_right = !expected.instance && !expected.key.empty();
  expected.instance.reset();
  expected.key = symbols.values_of(segment.key);
  expected.instance = instantiate(segment, program_, symbols.bindings(), stream_, true);
  const auto call_of = [](const auto& launched) { return launched.call; };
  if (std::ranges::equal(expected.instance->launched, latest.launched, {}, call_of, call_of)) {
    expected.instance->sharings = latest.sharings;  // They depend on nothing else.
  }
  Schedule* const schedule = expected.instance->schedule.get();
  if (schedule == nullptr || !was_right) return;
  if (latest.schedule && schedule->take_over(*latest.schedule)) return;
  if (expected.runs_without_graph++ % kRunsBetweenGraphs == 0) schedule->expect_repeats();
}

}  // namespace camshaft
