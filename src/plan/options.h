#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace camshaft {

/// Remembers tactic choices and compiled code, under keys that describe all they depend on. Thread-safe.
/// An engine file's plans are the entries that its programs used.
class PlanCache {
 public:
  virtual ~PlanCache() = default;
  virtual std::optional<std::string> find(const std::string& key) = 0;
  virtual void store(const std::string& key, std::string bytes) = 0;
};

/// What a back end may do while it makes kernels.
struct PlanOptions {
  /// Whether float32 products and convolutions may round their operands to TF32.
  bool allow_tf32 = false;
  /// 0 takes each group's likeliest tactic untimed. Higher levels, up to 3, time more candidates.
  int effort = 2;
  /// Groups not timed after this long take their likeliest tactic.
  double tuning_limit_seconds = 20;
  /// Not null. It outlives the kernels, which may consult it when they meet a new shape.
  PlanCache* cache = nullptr;
  /// May be empty. It is called on the building thread, during the build only, and may throw to interrupt it.
  std::function<void(std::string_view stage, int64_t done, int64_t total)> progress;
};

}  // namespace camshaft
