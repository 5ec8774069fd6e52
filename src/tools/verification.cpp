#include "tools/verification.h"

#include <camshaft/context.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/dtypes.h"
#include "base/work.h"
#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "engine/test_inputs.h"
#include "passes/absorb_quantization.h"
#include "passes/node_patterns.h"
#include "tools/comparison.h"
#include "tools/npz.h"
#include "tools/source_files.h"

namespace camshaft {
namespace {

bool stores(const Model& model, DType dtype) {
  return std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) {
    return node->result_count() > 0 && node->result().dtype() == dtype;
  });
}

/// A model that is stored in half precision rounds whatever the engine's precision.
double tolerance_for(Precision precision, const Model& model) {
  if (stores(model, DType::kBFloat16)) return default_tolerance(Precision::kBf16);
  return default_tolerance(precision == Precision::kFp32 && stores(model, DType::kFloat16) ? Precision::kFp16
                                                                                           : precision);
}

void require_same_ports(std::span<const IoSpec> engine, std::span<const Port> model, std::string_view role) {
  const auto is_same = [](const IoSpec& spec, const Port& port) {
    return spec.name == port.name && spec.dtype == port.dtype;
  };
  if (!std::ranges::equal(engine, model, is_same)) {
    throw Error(fmt::format("the engine's {} differ from the model's", role), "give the model that it was built from");
  }
}

/// Integers must be exact, unless half precision may have tipped a decision such as an argmax.
bool passes(const IoSpec& output, double error, double tolerance, Precision precision) {
  return error <= (is_float(output.dtype) || precision != Precision::kFp32 ? tolerance : 0);
}

/// One run of an engine beside the interpreter's.
class Comparison {
 public:
  Comparison(const Engine& engine, const Model& model, const InputSet& inputs, double tolerance)
      : engine_(engine), model_(model), inputs_(inputs), tolerance_(tolerance) {}

  /// Against the interpreter, if nothing is `expected`.
  VerifiedRun compare_outputs(const NamedValues& expected) {
    VerifiedRun run;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].is_tensor()) run.input_shapes.emplace_back(engine_.inputs()[i].name, inputs_[i].tensor().shape());
    }
    const std::vector<IoValue> actual = Context(engine_).run(inputs_);
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::string& name = engine_.outputs()[i].name;
      if (!expected.empty() && !expected.contains(name)) continue;
      run.outputs.push_back(judge(i, actual[i], expected.empty() ? reference()[i] : expected.at(name)));
      run.passed &= run.outputs.back().passed;
    }
    return run;
  }

  std::vector<KernelCheck> trace() { return trace_kernels(engine_run(), decisions(), model_); }

 private:
  VerifiedRun::Output judge(size_t output, const IoValue& actual, const IoValue& wanted) {
    const IoSpec& spec = engine_.outputs()[output];
    const auto is_within = [&](double error) {
      return passes(spec, error, tolerance_, engine_.build_options().precision);
    };
    const double error = relative_error(actual, wanted);
    if (is_within(error) || model_.deferred || decisions().is_empty()) return {spec.name, error, is_within(error)};
    if (!steered_) steered_ = decisions().outputs_of(model_, inputs_);
    // Outputs that were given vouch for the interpreter's, and those for the engine's.
    const double beside_ties =
        std::max(relative_error(actual, (*steered_)[output]), relative_error(reference()[output], wanted));
    if (!is_within(beside_ties)) return {spec.name, error, false};
    return {.name = spec.name, .error = beside_ties, .passed = true, .has_near_ties = true};
  }

  // Each is computed when it is first needed.
  const std::vector<IoValue>& reference() {
    return reference_ ? *reference_ : reference_.emplace(reference_outputs(model_, inputs_));
  }
  const EngineRun& engine_run() { return run_ ? *run_ : run_.emplace(engine_, inputs_); }
  const Decisions& decisions() { return decisions_ ? *decisions_ : decisions_.emplace(engine_run(), tolerance_); }

  const Engine& engine_;
  const Model& model_;
  const InputSet& inputs_;
  double tolerance_;
  std::optional<std::vector<IoValue>> reference_;
  std::optional<std::vector<IoValue>> steered_;
  std::optional<EngineRun> run_;
  std::optional<Decisions> decisions_;
};

/// The nodes of the kernel at fault, and of those just before it that could not be checked.
std::vector<StepReport::OnnxNode> suspects_of(const VerifiedRun& run) {
  if (!run.fault) return {};
  const KernelCheck& kernel = run.kernels[run.fault->kernel];
  std::vector<StepReport::OnnxNode> nodes = kernel.nodes;
  for (const int source : kernel.sources) {
    const KernelCheck& earlier = run.kernels[source];
    if (run.fault->kind == "graph" && !earlier.error)
      nodes.insert(nodes.end(), earlier.nodes.begin(), earlier.nodes.end());
  }
  return nodes;
}

Reduction reduce(const Engine& engine, const ModelSource& source, const InputSet& inputs, const VerifiedRun& run,
                 const VerifyOptions& given, double tolerance) {
  const auto start = std::chrono::steady_clock::now();
  const std::function<void()> poll = [&] {
    if (given.runtime.progress) given.runtime.progress("reducing", 0, 0);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() >= given.reduce_limit_seconds) throw OutOfTime();
  };
  RuntimeOptions runtime = given.runtime;
  runtime.device = engine.device();
  runtime.progress = [&](auto&&...) { poll(); };
  runtime.check_overflow = false;
  const auto shows_mismatch = [&](const std::string& onnx, const InputSet& part_inputs) {
    poll();
    BuildOptions options = engine.build_options();
    options.shapes.clear();
    options.outputs.clear();
    options.keep_fp32.clear();
    const NodePatterns kept(engine.build_options().keep_fp32);
    const Model model = import_onnx_bytes(onnx);
    for (const Node* node : model.graph->ordered_nodes()) {
      if (computes(node->op()) && kept.matches(*node)) options.keep_fp32.push_back(node->origin()->name);
    }
    const Engine part = Engine::build_from_bytes(onnx, options, runtime);
    bool passed = false;
    run_interruptibly([&] { passed = Comparison(part, model, part_inputs, tolerance).compare_outputs({}).passed; },
                      poll);
    return !passed;
  };
  NamedValues named;
  for (size_t i = 0; i < inputs.size(); ++i) named[engine.inputs()[i].name] = inputs[i];
  return reduce_model(source, named, suspects_of(run), shows_mismatch);
}

void write_reduction(Verification& verification, const std::string& path) {
  verification.reduced_path = path;
  verification.reduced_inputs_path = reduced_inputs_path(path);
  AtomicFile file(path);
  file.write(verification.reduction->onnx);
  write_npz(verification.reduced_inputs_path, verification.reduction->inputs);
  file.commit();
}

}  // namespace

std::string reduced_inputs_path(const std::string& reduced_path) {
  const size_t suffix = reduced_path.ends_with(".onnx") ? std::string_view(".onnx").size() : 0;
  return reduced_path.substr(0, reduced_path.size() - suffix) + ".inputs.npz";
}

Verification verify_engine(const Engine& engine, const ModelSource& source, const VerifyOptions& options) {
  if (const std::string& path = options.reduced_path; !path.empty()) {
    const std::vector<SourceFile> files = files_of(source);
    refuse_to_replace(path, files);
    refuse_to_replace(reduced_inputs_path(path), files);
  }
  if (!(options.tolerance >= 0))
    throw Error(fmt::format("the tolerance is {}", options.tolerance), "give a positive number");
  if (!(options.reduce_limit_seconds >= 0)) {
    throw Error(fmt::format("the limit on reducing is {} seconds", options.reduce_limit_seconds), "give 0 or more");
  }
  for (const auto& [name, value] : options.expected) engine.output_index(name);
  const auto is_missing = [&](const IoSpec& input) {
    return !input.is_optional && !options.inputs.contains(input.name);
  };
  if (!options.expected.empty() && std::ranges::any_of(engine.inputs(), is_missing)) {
    throw Error("expected outputs are given without all the inputs that lead to them", "give those too");
  }
  const Model given = source.import();
  require_same_ports(engine.inputs(), given.inputs, "inputs");
  require_same_ports(engine.outputs(), given.outputs, "outputs");
  // Quantizing loses what the build chose to lose, and on inputs unlike its samples, far more.
  const BuildOptions& build = engine.build_options();
  const bool was_quantized =
      build.weights != WeightFormat::kFloat || (is_quantized(build.precision) && !is_quantized(*given.graph));
  const Model& model = was_quantized ? planned_of(engine).model() : given;

  const double tolerance =
      options.tolerance > 0 ? options.tolerance : tolerance_for(engine.build_options().precision, model);
  Verification verification{
      .tolerance = tolerance, .lists_kernels = options.traces_always, .uses_engines_graph = was_quantized};
  const bool takes_hints = options.shapes.empty() && options.inputs.empty();
  const auto sets =
      make_test_inputs(model, engine, takes_hints ? engine.build_options().shapes : options.shapes, options.inputs);
  for (const InputSet& inputs : sets) {
    if (options.runtime.progress)
      options.runtime.progress("verifying", std::ssize(verification.runs), std::ssize(sets));
    Comparison comparison(engine, model, inputs, tolerance);
    VerifiedRun& run = verification.runs.emplace_back(comparison.compare_outputs(options.expected));
    if (!run.passed || options.traces_always) run.kernels = comparison.trace();
    if (run.passed) continue;

    verification.passed = false;
    run.fault = find_fault(run.kernels, tolerance);
    // Where the engine agrees with the interpreter and only the expected outputs differ, nothing is left to reduce.
    if (!options.reduced_path.empty() && (run.fault || options.expected.empty())) {
      verification.reduction = reduce(engine, source, inputs, run, options, tolerance);
      write_reduction(verification, options.reduced_path);
    }
    break;
  }
  return verification;
}

}  // namespace camshaft
