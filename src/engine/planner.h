#pragma once

#include <camshaft/options.h>

#include <atomic>
#include <memory>

#include "engine/plan_store.h"
#include "ir/model.h"
#include "plan/program.h"

namespace camshaft {

/// Fails if a number is out of its range.
void check_options(const BuildOptions& options);
/// Turns an imported model into its portable form.
void optimize_model(Model& model, Precision precision, std::span<const std::string> keep_fp32 = {},
                    WeightFormat weights = WeightFormat::kFloat);

/// Makes all of one engine's programs. Thread-safe. It outlives them, since it holds their plans.
class Planner {
 public:
  Planner(std::shared_ptr<Backend> backend, BuildOptions options, Plans plans);

  Backend& backend() const { return *backend_; }
  const BuildOptions& options() const { return options_; }
  PlanStore& plans() { return plans_; }
  /// While this is off, groups with no recorded choice take their likeliest tactic, as when time runs out.
  void allow_timing(bool allowed) { allows_timing_ = allowed; }

  std::shared_ptr<const Program> plan(const Graph& graph, const ProgressCallback& progress = {});
  /// A program that serves only the shapes in which the symbols have these values.
  std::shared_ptr<const Program> plan_specialized(const Graph& graph, const Bindings& bindings,
                                                  const ProgressCallback& progress);

 private:
  const std::shared_ptr<Backend> backend_;
  const BuildOptions options_;
  PlanStore plans_;
  std::atomic<bool> allows_timing_ = true;
};

}  // namespace camshaft
