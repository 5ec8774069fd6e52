#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/background_worker.h"
#include "engine/input_checker.h"
#include "engine/stage.h"

namespace camshaft {

/// Keeps programs for particular input shapes beside a stage's general one. With its sizes known, a graph folds further
/// and its kernels can be tuned. Thread-safe.
class Specializer {
 public:
  /// If `follows_use`, shapes that keep coming get a program too, made in the background so that no run waits for it.
  Specializer(const Stage& stage, Planner& planner, const InputChecker& checker, bool follows_use);

  /// Makes a program now. It serves every value of the symbols that are kUnbound.
  void add(const SymbolValues& values, const ProgressCallback& progress);
  /// The best program that there is for a run at these values.
  std::shared_ptr<const Program> program_for(const SymbolValues& values);
  void wait_until_idle() { worker_.wait_until_idle(); }

 private:
  struct Specialization {
    SymbolValues values;
    std::shared_ptr<const Program> program;
  };

  /// Whether this sighting earns the shape a program.
  bool count_sighting(const SymbolValues& values);
  void add_in_background(const SymbolValues& values);

  const Stage& stage_;
  Planner& planner_;
  const InputChecker& checker_;
  std::mutex mutex_;
  std::vector<Specialization> specializations_;  ///< Those with fewer unbound symbols first.
  std::map<SymbolValues, int> sightings_;
  std::vector<SymbolValues> followed_;
  const bool follows_use_;
  BackgroundWorker worker_;  ///< Last, so that it stops before anything that its jobs use is destroyed.
};

}  // namespace camshaft
