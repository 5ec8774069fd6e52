#pragma once

#include <camshaft/engine.h>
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
#include "engine/step_model.h"

namespace camshaft {

/// What the copies of an Engine and their contexts share.
class PlannedEngine {
 public:
  /// Plans `model`, which is in its portable form, starting from the plans in `record`.
  PlannedEngine(Model model, EngineRecord record, std::shared_ptr<Backend> backend, const RuntimeOptions& runtime);
  /// The engine for one step of a sequence.
  PlannedEngine(Model step, StateLayout layout, std::shared_ptr<Planner> planner, const RuntimeOptions& runtime);

  const Model& model() const { return stage_->model(); }
  const std::vector<IoSpec>& inputs() const { return inputs_; }
  const std::vector<IoSpec>& outputs() const { return outputs_; }
  const InputChecker& checker() const { return checker_; }
  const BuildOptions& options() const { return planner_->options(); }
  Backend& backend() const { return planner_->backend(); }
  /// As in RuntimeOptions.
  std::optional<int> architecture() const { return placement_.architecture; }
  const std::shared_ptr<Stage>& first_stage() const { return stage_; }
  Planner& planner() { return *planner_; }
  Specializer& specializer() { return *specializer_; }

  /// Null if the engine has no state.
  const std::shared_ptr<PlannedEngine>& step_engine() const { return step_engine_; }
  /// Empty, unless this is a step engine.
  const StateLayout& state_layout() const { return state_layout_; }
  /// Unbinds the symbols that no program should be specialized for: the caches' sizes, and whatever grew since
  /// `earlier`, such as a mask's length.
  void unbind_growing(SymbolValues& values, const SymbolValues& earlier) const;

  /// What its file holds beside the model.
  EngineRecord record();
  /// Null unless it is refittable.
  const std::shared_ptr<const SplitModel>& source() const { return source_; }
  /// Before the engine is shared.
  void take_exporter_prefix_of(const PlannedEngine& other) { exporter_prefix_ = other.exporter_prefix_; }
  /// Options that put another engine where this one is.
  RuntimeOptions placement() const { return placement_; }

  /// For an engine whose weights lie in its mapped file. Call it before the engine is shared.
  void guard_file(std::shared_ptr<const OverwriteGuard> guard) { file_guard_ = std::move(guard); }
  /// Fails if that file has been overwritten.
  void check_file() const {
    if (file_guard_) file_guard_->check();
  }

 private:
  void plan(Model model, const RuntimeOptions& runtime);
  void add_step_engine(const RuntimeOptions& runtime);
  void mark_host_inputs();

  const std::shared_ptr<Planner> planner_;
  const StateLayout state_layout_;
  const InputChecker checker_;
  std::vector<IoSpec> inputs_;
  const std::vector<IoSpec> outputs_;
  std::shared_ptr<const OverwriteGuard> file_guard_;
  const RuntimeOptions placement_;
  const std::shared_ptr<const SplitModel> source_;
  std::string exporter_prefix_;
  std::shared_ptr<Stage> stage_;
  std::unique_ptr<Specializer> specializer_;
  std::shared_ptr<PlannedEngine> step_engine_;
};

Engine engine_of(std::shared_ptr<PlannedEngine> planned);

StepReport report_of(const StepInfo& step);

}  // namespace camshaft
