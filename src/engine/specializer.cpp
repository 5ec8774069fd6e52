#include "engine/specializer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "ir/working_sizes.h"

namespace camshaft {
namespace {

constexpr int kSightingsToSpecialize = 16;
constexpr size_t kMaxFollowedShapes = 8;
constexpr size_t kMaxCountedShapes = 256;

/// Not an Error, which a back end would take for one tactic's failure.
struct Interrupted {};

auto unbound_count(const SymbolValues& values) { return std::count(values.begin(), values.end(), kUnbound); }

bool serves(const SymbolValues& specialized, const SymbolValues& actual) {
  return std::equal(specialized.begin(), specialized.end(), actual.begin(),
                    [](int64_t fixed, int64_t value) { return fixed == kUnbound || fixed == value; });
}

}  // namespace

Specializer::Specializer(const Stage& stage, Planner& planner, const InputChecker& checker, bool follows_use)
    : stage_(stage), planner_(planner), checker_(checker), follows_use_(follows_use) {}

void Specializer::add(const SymbolValues& values, const ProgressCallback& progress) {
  if (unbound_count(values) == std::ssize(values)) return;
  const Bindings sizes = checker_.bindings_of(values);
  require_working_sizes(stage_.model(), sizes);
  auto program = planner_.plan_specialized(*stage_.model().graph, sizes, progress);
  const std::lock_guard lock(mutex_);
  const auto place = std::find_if(specializations_.begin(), specializations_.end(), [&](const Specialization& other) {
    return unbound_count(other.values) > unbound_count(values);
  });
  specializations_.insert(place, {values, std::move(program)});
}

std::shared_ptr<const Program> Specializer::program_for(const SymbolValues& values) {
  if (values.empty()) return stage_.program();
  std::unique_lock lock(mutex_);
  const auto best = std::find_if(specializations_.begin(), specializations_.end(),
                                 [&](const Specialization& candidate) { return serves(candidate.values, values); });
  const bool found = best != specializations_.end();
  std::shared_ptr<const Program> program = found ? best->program : stage_.program();
  if (follows_use_ && !(found && best->values == values) && count_sighting(values)) {
    lock.unlock();  // At exit, submit() waits for the job in hand, which needs the lock.
    worker_.submit([this, values] { add_in_background(values); });
  }
  return program;
}

bool Specializer::count_sighting(const SymbolValues& values) {
  if (followed_.size() == kMaxFollowedShapes) return false;
  // Starting afresh bounds the memory, and means that a shape must be frequent, not merely old.
  if (sightings_.size() > kMaxCountedShapes) sightings_.clear();
  if (std::find(followed_.begin(), followed_.end(), values) != followed_.end()) return false;
  if (++sightings_[values] < kSightingsToSpecialize) return false;
  followed_.push_back(values);
  return true;
}

void Specializer::add_in_background(const SymbolValues& values) {
  const std::string shape = fmt::format("{} = [{}]", to_string(checker_.symbols()), join(values));
  try {
    add(values, [this](std::string_view, int64_t, int64_t) {
      if (worker_.is_stopping()) throw Interrupted{};
    });
    log_message(LogLevel::kInfo, fmt::format("specialized for {}", shape));
  } catch (const Interrupted&) {
    log_message(LogLevel::kDebug, fmt::format("stopped specializing for {}", shape));
  } catch (const std::exception& error) {
    log_message(LogLevel::kInfo, fmt::format("keeping the general kernels for {}: {}", shape, error.what()));
  }
}

}  // namespace camshaft
