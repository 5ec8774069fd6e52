#include <camshaft/engine.h>
#include <camshaft/system.h>
#include <fmt/format.h>

#include <cstring>

#include "base/host_memory.h"
#include "base/mappings.h"
#include "base/work.h"
#include "engine/backends.h"
#include "engine/build_from_syntax.h"
#include "engine/detach_weights.h"
#include "engine/engine_file.h"
#include "engine/overflow_check.h"
#include "engine/overwrite_guard.h"
#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "engine/state_names.h"
#include "ir/working_sizes.h"
#include "onnx/model_importer.h"
#include "onnx/protobuf.h"
#include "passes/absorb_quantization.h"
#include "passes/node_patterns.h"

namespace camshaft {
namespace {

/// Reports that a stage begins, and again at intervals while it lasts, so that the callback can interrupt it.
void run_stage(const RuntimeOptions& runtime, std::string_view stage, const std::function<void()>& body) {
  const std::function<void()> report = [&] {
    if (runtime.progress) runtime.progress(stage, 0, 0);
  };
  report();
  run_interruptibly(body, report);
}

/// The planner reports its own stages. The latest report is repeated while it has nothing new to say.
std::shared_ptr<PlannedEngine> plan_engine(Model model, EngineRecord record, const std::shared_ptr<Backend>& backend,
                                           const RuntimeOptions& runtime) {
  std::function<void()> repeat = [] {};
  RuntimeOptions reporting = runtime;
  if (runtime.progress) {
    reporting.progress = [&](std::string_view stage, int64_t done, int64_t total) {
      repeat = [&runtime, stage = std::string(stage), done, total] { runtime.progress(stage, done, total); };
      repeat();
    };
  }
  std::shared_ptr<PlannedEngine> engine;
  run_interruptibly(
      [&] { engine = std::make_shared<PlannedEngine>(std::move(model), std::move(record), backend, reporting); },
      [&] { repeat(); });
  return engine;
}

std::shared_ptr<PlannedEngine> build_engine(const std::function<ModelSyntax()>& read, const BuildOptions& build,
                                            const RuntimeOptions& runtime, Plans plans = {}) {
  check_options(build);
  const std::shared_ptr<Backend> backend = open_backend(runtime);
  Model model;
  std::shared_ptr<const SplitModel> source;
  run_stage(runtime, "importing", [&] {
    ModelSyntax syntax = read();
    if (build.refittable || !build.overridable.empty()) lift_constant_weights(syntax);
    if (build.refittable) {
      detach_weights(syntax.graph.initializers);
      source = std::make_shared<SplitModel>(SplitModel::of(syntax));
    }
    make_overridable(syntax, build.overridable);
    model = import_model(std::move(syntax));
  });
  BuildOptions recorded = build;
  recorded.state = checked_state(model, build);
  recorded.finds_state = false;
  run_stage(runtime, "optimizing", [&] {
    if (!model.deferred) require_matches(*model.graph, build.keep_fp32);
    if (is_quantized(build.precision) && !model.deferred && !is_quantized(*model.graph)) {
      throw Error(fmt::format("{} needs sample inputs, since the model is not quantized yet", name_of(build.precision)),
                  "give some dozens of inputs like those that the engine will see (--samples, sample_inputs or "
                  "build_calibrated), or quantize the weights alone");
    }
    optimize_model(model, build.precision, build.keep_fp32, build.weights);
    detach_weights(model);
  });
  return plan_engine(std::move(model), {.options = std::move(recorded), .plans = std::move(plans), .source = source},
                     backend, runtime);
}

Engine checked(Engine engine, const RuntimeOptions& runtime) {
  if (runtime.check_overflow && engine.build_options().precision == Precision::kFp16) {
    if (runtime.progress) runtime.progress("checking for overflow", 0, 0);
    warn_of_overflow(engine, runtime.threads);
  }
  return engine;
}

std::shared_ptr<PlannedEngine> load_engine(const SharedBytes& bytes, std::string_view name,
                                           const RuntimeOptions& runtime, std::string_view prefix = {}) {
  EngineFile file;
  run_stage(runtime, "reading", [&] { file = read_engine_file(bytes, name); });
  file.record.exporter_prefix = prefix;
  return plan_engine(std::move(file.model), std::move(file.record), open_backend(runtime), runtime);
}

/// Weights are used where they lie, so the copy is aligned as a tensor is.
SharedBytes aligned_copy(std::string_view bytes) {
  const Tensor copy(DType::kUInt8, {std::ssize(bytes)});
  bytes.copy(static_cast<char*>(copy.data()), bytes.size());
  return {{static_cast<const char*>(copy.data()), bytes.size()}, copy.owner()};
}

std::shared_ptr<PlannedEngine> load_copy(std::string_view bytes, std::string_view name, const RuntimeOptions& runtime) {
  const std::string_view prefix = exporter_prefix(bytes);
  return load_engine(aligned_copy(bytes.substr(prefix.size())), name, runtime, prefix);
}

std::optional<Shape> known_shape(const Port& output, const Bindings& bindings) {
  if (!output.dims) return std::nullopt;
  for (const Dim& dim : *output.dims) {
    if (!bindings.can_evaluate(dim)) return std::nullopt;
  }
  return bindings.evaluate(*output.dims);
}

}  // namespace

Engine engine_of(std::shared_ptr<PlannedEngine> planned) { return Engine(std::move(planned)); }

Engine Engine::build(const std::string& onnx_path, const BuildOptions& build, const RuntimeOptions& runtime) {
  const auto read = [&] {
    if (is_engine_file(onnx_path)) {
      throw Error(onnx_path + " is an engine already, not an ONNX model", "load it, or build from the .onnx file");
    }
    return read_model_file(onnx_path, Reading::kToImport, build.outputs);
  };
  return checked(Engine(build_engine(read, build, runtime)), runtime);
}

Engine Engine::build_from_bytes(std::string_view onnx, const BuildOptions& build, const RuntimeOptions& runtime,
                                const std::string& data_folder) {
  const auto read = [&] { return read_model_bytes(onnx, data_folder, Reading::kToImport, build.outputs); };
  return checked(Engine(build_engine(read, build, runtime)), runtime);
}

Engine build_from_syntax(ModelSyntax model, const BuildOptions& build, const RuntimeOptions& runtime, Plans plans) {
  return checked(engine_of(build_engine([&] { return std::move(model); }, build, runtime, std::move(plans))), runtime);
}

Engine Engine::load(const std::string& path, const RuntimeOptions& runtime) {
  // For a small file, a copy costs less than the guard's system call in each run.
  constexpr size_t kMostBytesCopied = size_t{1} << 20;
  const SharedBytes file = map_file(path);
  const bool is_aligned = exporter_prefix(file.bytes).empty();
  if (file.bytes.size() <= kMostBytesCopied || !is_aligned) return Engine(load_copy(file.bytes, path, runtime));
  const auto guard = Mappings::all().holds(file.bytes) ? std::make_shared<OverwriteGuard>(path, file) : nullptr;
  const std::shared_ptr<PlannedEngine> planned = load_engine(file, path, runtime);
  planned->guard_file(guard);
  return Engine(planned);
}

Engine Engine::load_from_bytes(std::string_view bytes, const RuntimeOptions& runtime) {
  return Engine(load_copy(bytes, "the data", runtime));
}

void Engine::save(const std::string& path) const {
  planned_->check_file();
  AtomicFile file(path);
  write_engine_file(planned_->model(), planned_->record(), [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

std::string Engine::to_bytes() const {
  planned_->check_file();
  std::string all;
  reporting_lack_of_memory(
      [&] { write_engine_file(planned_->model(), planned_->record(), [&](std::string_view bytes) { all += bytes; }); });
  return all;
}

const std::vector<IoSpec>& Engine::inputs() const { return planned_->inputs(); }
const std::vector<IoSpec>& Engine::outputs() const { return planned_->outputs(); }
int Engine::input_index(std::string_view name) const { return index_of(inputs(), name, "input"); }
int Engine::output_index(std::string_view name) const { return index_of(outputs(), name, "output"); }
const BuildOptions& Engine::build_options() const { return planned_->options(); }
Device Engine::device() const { return planned_->backend().device(); }
std::string Engine::device_name() const {
  const std::optional<int> architecture = planned_->architecture();
  return architecture ? "sm_" + std::to_string(*architecture) : to_string(device());
}
std::string Engine::device_description() const { return planned_->backend().device_name(); }
void Engine::wait_for_tuning() const {
  planned_->specializer().wait_until_idle();
  if (planned_->step_engine()) planned_->step_engine()->specializer().wait_until_idle();
}

std::vector<std::optional<Shape>> Engine::output_shapes(Span<const Shape> input_shapes) const {
  const InputChecker& checker = planned_->checker();
  const Bindings bindings = checker.bindings_of(checker.check_shapes(input_shapes));
  require_working_sizes(planned_->model(), bindings);
  std::vector<std::optional<Shape>> shapes;
  for (const Port& output : planned_->model().outputs) shapes.push_back(known_shape(output, bindings));
  return shapes;
}

size_t Engine::weight_bytes() const { return planned_->first_stage()->program()->weight_bytes(); }

std::vector<StepReport> Engine::steps() const {
  std::vector<StepReport> reports;
  for (const StepInfo& step : planned_->first_stage()->program()->steps()) reports.push_back(report_of(step));
  if (planned_->model().deferred) {
    reports.push_back({.kind = "control", .operation = "the rest, planned once the values that decide it are known"});
  }
  return reports;
}

}  // namespace camshaft
