#pragma once

#include <camshaft/io.h>
#include <camshaft/options.h>
#include <camshaft/report.h>

#include <memory>
#include <vector>

#include "engine/engine_file.h"
#include "engine/input_checker.h"
#include "engine/overwrite_guard.h"
#include "engine/planner.h"
#include "engine/specializer.h"
#include "engine/stage.h"

namespace camshaft {

/// What the copies of an Engine and their contexts share.
class PlannedEngine {
 public:
  /// Plans `model`, which is in its portable form, starting from the plans in `record`.
  PlannedEngine(Model model, EngineRecord record, std::shared_ptr<Backend> backend, const RuntimeOptions& runtime);

  const Model& model() const { return stage_->model(); }
  const std::vector<IoSpec>& inputs() const { return inputs_; }
  const std::vector<IoSpec>& outputs() const { return outputs_; }
  const InputChecker& checker() const { return checker_; }
  const BuildOptions& options() const { return planner_.options(); }
  Backend& backend() const { return planner_.backend(); }
  /// As in RuntimeOptions.
  std::optional<int> architecture() const { return architecture_; }
  const std::shared_ptr<Stage>& first_stage() const { return stage_; }
  Planner& planner() { return planner_; }
  Specializer& specializer() { return *specializer_; }

  /// What its file holds beside the model.
  EngineRecord record();

  /// For an engine whose weights lie in its mapped file. Call it before the engine is shared.
  void guard_file(std::shared_ptr<const OverwriteGuard> guard) { file_guard_ = std::move(guard); }
  /// Fails if that file has been overwritten.
  void check_file() const {
    if (file_guard_) file_guard_->check();
  }

 private:
  void mark_host_inputs();

  Planner planner_;
  const InputChecker checker_;
  std::vector<IoSpec> inputs_;
  const std::vector<IoSpec> outputs_;
  std::shared_ptr<const OverwriteGuard> file_guard_;
  const std::optional<int> architecture_;
  std::shared_ptr<Stage> stage_;
  std::unique_ptr<Specializer> specializer_;
};

StepReport report_of(const StepInfo& step);

}  // namespace camshaft
