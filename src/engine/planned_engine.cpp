#include "engine/planned_engine.h"

#include <camshaft/version.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "engine/ports.h"
#include "engine/state_names.h"

namespace camshaft {
namespace {

PlannedFor target_of(const Backend& backend) {
  return {.release = std::string(version()), .is_gpu = !backend.device().is_cpu(), .device = backend.planned_device()};
}

RuntimeOptions placement_of(RuntimeOptions runtime, const Backend& backend) {
  runtime.device = backend.device();
  runtime.progress = nullptr;
  return runtime;
}

bool is_same_target(const PlannedFor& a, const PlannedFor& b) { return a.device == b.device && a.release == b.release; }

std::string why_plans_differ(const PlannedFor& then, const PlannedFor& now) {
  if (then.device != now.device) return fmt::format("it was built for {}, and this is {}", then.device, now.device);
  if (then.release != now.release) {
    return fmt::format("it was built by Camshaft {}, and this is {}", then.release, now.release);
  }
  return "it lacks plans for these versions of the device's libraries";
}

/// Says, once, that a loaded engine's plans do not serve here. Plans from the disk cache spare both work and message.
void announce_replanning(const PlannedFor& then, Planner& planner) {
  const PlannedFor now = target_of(planner.backend());
  // Other library versions cost a few cheap plans, which is common where torch has loaded its own cuDNN.
  const LogLevel level = is_same_target(then, now) ? LogLevel::kInfo : LogLevel::kWarning;
  const auto announce = [level, message = "planning the engine again: " + why_plans_differ(then, now)] {
    log_message(level, message);
  };
  if (then.is_gpu && !now.is_gpu) {
    announce();
  } else {
    planner.plans().on_first_new_plan(announce);
  }
}

}  // namespace

PlannedEngine::PlannedEngine(Model model, EngineRecord record, std::shared_ptr<Backend> backend,
                             const RuntimeOptions& runtime)
    : planner_(std::make_shared<Planner>(std::move(backend), std::move(record.options), std::move(record.plans))),
      checker_(model.inputs, planner_->backend().device()),
      inputs_(specs_of(model.inputs)),
      outputs_(specs_of(model.outputs)),
      placement_(placement_of(runtime, planner_->backend())),
      source_(std::move(record.source)),
      exporter_prefix_(std::move(record.exporter_prefix)) {
  std::vector<SymbolValues> hints;
  for (const ShapeHint& hint : options().shapes) hints.push_back(checker_.check_hint(hint));
  if (record.planned_for) {
    // Another release's plans may not serve, and new ones are best made for the very card.
    if (record.planned_for->release == version()) planner_->backend().adopt_plans_for(record.planned_for->device);
    announce_replanning(*record.planned_for, *planner_);
  }
  // Loading must not take up the tuning that the build's time limit cut short.
  planner_->allow_timing(!record.planned_for || !is_same_target(*record.planned_for, target_of(planner_->backend())));

  plan(std::move(model), runtime);
  for (const SymbolValues& hint : hints) specializer_->add(hint, runtime.progress);
  if (!options().state.empty()) add_step_engine(runtime);
  planner_->allow_timing(true);
  planner_->plans().finish_build();
}

PlannedEngine::PlannedEngine(Model step, StateLayout layout, std::shared_ptr<Planner> planner,
                             const RuntimeOptions& runtime)
    : planner_(std::move(planner)),
      state_layout_(std::move(layout)),
      checker_(step.inputs, planner_->backend().device()),
      inputs_(specs_of(step.inputs)),
      outputs_(specs_of(step.outputs)),
      placement_(placement_of(runtime, planner_->backend())) {
  plan(std::move(step), runtime);
}

void PlannedEngine::plan(Model model, const RuntimeOptions& runtime) {
  stage_ = std::make_shared<Stage>(std::move(model), *planner_, runtime.progress);
  const bool follows_use = runtime.specialize_repeated_shapes && !planner_->backend().device().is_cpu();
  specializer_ = std::make_unique<Specializer>(*stage_, *planner_, checker_, follows_use);
  mark_host_inputs();
}

void PlannedEngine::add_step_engine(const RuntimeOptions& runtime) {
  auto [step, layout] = make_step_model(model(), checked_state(model(), options()));
  step_engine_ = std::make_shared<PlannedEngine>(std::move(step), std::move(layout), planner_, runtime);
  const InputChecker& step_checker = step_engine_->checker();
  for (const ShapeHint& hint : options().shapes) {
    const Bindings hinted = checker_.bindings_of(checker_.check_hint(hint));
    SymbolValues values;
    for (const Dim& symbol : step_checker.symbols()) values.push_back(hinted.find(symbol).value_or(kUnbound));
    step_engine_->unbind_growing(values, values);
    step_engine_->specializer().add(values, runtime.progress);
  }
}

void PlannedEngine::unbind_growing(SymbolValues& values, const SymbolValues& earlier) const {
  for (size_t i = 0; i < values.size(); ++i) {
    const Dim& symbol = checker_.symbols()[i];
    const auto sizes_cache = [&](const CacheLength& length) {
      return symbol == length.rows || symbol == length.capacity;
    };
    if (std::ranges::any_of(state_layout_.lengths, sizes_cache) || (i < earlier.size() && values[i] > earlier[i]))
      values[i] = kUnbound;
  }
}

EngineRecord PlannedEngine::record() {
  return {.options = options(),
          .planned_for = target_of(backend()),
          .plans = planner_->plans().snapshot(),
          .source = source_,
          .exporter_prefix = exporter_prefix_};
}

void PlannedEngine::mark_host_inputs() {
  int parameter = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = model().inputs[i];
    parameter += parameter_count_of(port);
    inputs_[i].is_read_on_host =
        !port.dims || port.dtype == DType::kString || stage_->program()->reads_on_host(parameter - 1);
  }
}

StepReport report_of(const StepInfo& step) {
  StepReport report{.kind = std::string(name_of(step.kind)),
                    .depth = step.depth,
                    .operation = step.operation,
                    .results = join(step.results, ", ", [](const Type& type) { return to_string(type); }),
                    .precision = std::string(step.precision ? name_of(*step.precision) : ""),
                    .reads = step.reads,
                    .tactic = step.tactic};
  for (const OriginRef& origin : step.origins) report.nodes.push_back({origin->name, origin->op_type});
  return report;
}

}  // namespace camshaft
