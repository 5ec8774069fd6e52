#include "tensorrt/build.h"

#include <camshaft/system.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/dtypes.h"
#include "engine/build_from_syntax.h"
#include "onnx/model_importer.h"
#include "passes/absorb_quantization.h"
#include "passes/node_patterns.h"
#include "tensorrt/calibrate.h"
#include "tensorrt/engine_notes.h"
#include "tensorrt/pins.h"
#include "tools/optimization_level.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::BuilderFlag;

/// Tells a monitor of the stages of a build, and finishes the last however the build ends.
class PhaseReporter {
 public:
  explicit PhaseReporter(const std::optional<ProgressMonitor>& monitor) : monitor_(monitor) {}

  void report(std::string_view stage, int64_t done, int64_t total) {
    if (!monitor_) return;
    if (phase_ != stage) {
      if (!phase_.empty()) complete_steps(step_count_);
      finish();
      step_count_ = std::max<int64_t>(total, 1);
      completed_ = 0;
      monitor_->start(phase_ = stage, step_count_);
    }
    complete_steps(std::min(done, step_count_));
  }

  void finish() {
    if (!phase_.empty()) monitor_->finish(std::exchange(phase_, ""));
  }

 private:
  void complete_steps(int64_t count) {
    while (completed_ < count) {
      if (!monitor_->complete_step(phase_, completed_++)) throw Error("the progress monitor cancelled the build");
    }
  }

  const std::optional<ProgressMonitor>& monitor_;
  std::string phase_;
  int64_t step_count_ = 0;
  int64_t completed_ = 0;
};

class NetworkBuilder {
 public:
  NetworkBuilder(Network& network, const BuildSettings& settings, RuntimeOptions runtime)
      : network_(network), settings_(settings), runtime_(std::move(runtime)) {}

  Engine build() {
    if (network_.outputs().empty())
      throw Error("the network has no output", "mark one, or check that the parser did not return false");
    notes_.profiles = checked_profiles();
    assembly_ = assemble_to_build(network_, settings_, notes_, runtime_);

    BuildOptions options{.shapes = tuned_shapes(), .effort = effort_of_level(settings_.optimization_level)};
    notes_.write(options);
    if (has(BuilderFlag::kSTRIP_PLAN))
      warn("STRIP_PLAN is not supported: the engine keeps its weights, and is refittable");
    const bool refits = has(BuilderFlag::kREFIT) || has(BuilderFlag::kREFIT_IDENTICAL) ||
                        has(BuilderFlag::kREFIT_INDIVIDUAL) || has(BuilderFlag::kSTRIP_PLAN);
    if (has(BuilderFlag::kINT8) && !is_quantized(*imported().graph)) {
      set_precision(options, Precision::kInt8);
      if (std::optional<Engine> engine = calibrate(assembly_, settings_, notes_.max_batch > 0, options, runtime_)) {
        if (refits) warn("A calibrated engine is not refittable: its ranges fit its weights");
        return *engine;
      }
      warn("INT8 needs a calibrator, dynamic ranges or Q/DQ nodes, so the engine stays in floats");
    }
    options.refittable = refits;
    set_precision(options, float_precision());
    imported_.reset();
    return build_from_syntax(std::move(assembly_.model), options, runtime_);
  }

 private:
  bool has(BuilderFlag flag) const { return has_bit(settings_.flags, flag); }
  void warn(const std::string& message) const { settings_.log(LogLevel::kWarning, message); }

  const Model& imported() {
    if (!imported_) imported_ = import_model(assembly_.model);
    return *imported_;
  }

  /// Without the names that are no input's.
  std::vector<Profile> checked_profiles() {
    std::vector<Profile> checked;
    for (const Profile& given : settings_.profiles) {
      Profile& profile = checked.emplace_back();
      for (const NetworkTensor* input : network_.inputs()) {
        if (const auto values = given.values.find(input->name); values != given.values.end())
          profile.values.insert(*values);
        const auto found = given.shapes.find(input->name);
        if (found == given.shapes.end()) continue;
        const auto& [least, usual, greatest] = profile.shapes[input->name] = found->second;
        const std::optional<Shape> shape = network_.shape_of(*input);
        bool fits = is_ordered(found->second) && (!shape || shape->size() == usual.size());
        for (size_t i = 0; fits && shape && i < usual.size(); ++i) fits = (*shape)[i] < 0 || (*shape)[i] == usual[i];
        if (!fits) {
          const DType dtype = network_.dtype_of(*input);
          throw Error(fmt::format("input \"{}\" is {}, which does not fit its profile of {}, {} and {}", input->name,
                                  describe(dtype, shape.value_or(Shape())), describe(dtype, least),
                                  describe(dtype, usual), describe(dtype, greatest)),
                      "give least, usual and greatest shapes that have the input's fixed extents");
        }
      }
    }
    return checked;
  }

  std::vector<ShapeHint> tuned_shapes() {
    std::vector<ShapeHint> hints;
    for (const Profile& profile : notes_.profiles) {
      ShapeHint& hint = hints.emplace_back();
      for (const auto& [name, bounds] : profile.shapes) hint[name] = bounds[1];
    }
    if (notes_.max_batch > 1) {
      hints = {{}};
      for (const NetworkTensor* input : network_.inputs()) {
        Shape& shape = hints[0][input->name] = network_.shape_of(*input).value();
        shape.insert(shape.begin(), notes_.max_batch);
      }
    }
    for (ShapeHint& hint : hints) hint = notes_.in_model_order(hint);
    return hints;
  }

  Precision float_precision() {
    const bool is_typed = network_.is_strongly_typed();
    if (has(BuilderFlag::kFP8) && !is_typed) {
      if (is_quantized(*imported().graph)) return Precision::kFp8;
      warn("FP8 has no effect on a model without Q/DQ nodes. `camshaft quantize` adds them");
    }
    if (has(BuilderFlag::kFP16) || has(BuilderFlag::kBF16)) {
      if (!is_typed) return has(BuilderFlag::kFP16) ? Precision::kFp16 : Precision::kBf16;
      warn("A strongly typed network keeps the model's own types, so FP16 and BF16 are dropped");
    }
    return has(BuilderFlag::kTF32) ? Precision::kTf32 : Precision::kFp32;
  }

  void set_precision(BuildOptions& options, Precision precision) {
    std::set<std::string> pinned;
    for (const auto& [layer, names] : assembly_.layers) {
      bool is_pinned = layer->precision && needs_fp32(*layer->precision, precision);
      for (const auto& [position, dtype] : layer->output_types) is_pinned = is_pinned || needs_fp32(dtype, precision);
      if (is_pinned) pinned.insert(names.begin(), names.end());
    }
    options.precision = precision;
    options.keep_fp32 = pinned.empty() ? std::vector<std::string>() : nodes_to_keep(imported(), pinned);
  }

  Network& network_;
  const BuildSettings& settings_;
  RuntimeOptions runtime_;
  EngineNotes notes_{.name = network_.name,
                     .max_batch = network_.options().has_implicit_batch ? std::max<int64_t>(settings_.max_batch, 1) : 0,
                     .profiling_verbosity = settings_.profiling_verbosity};
  Assembly assembly_;
  std::optional<Model> imported_;
};

}  // namespace

Assembly assemble_to_build(Network& network, const BuildSettings& settings, EngineNotes& notes,
                           RuntimeOptions& runtime) {
  const bool has_plugins =
      std::ranges::any_of(network.layers(), [](const Layer& layer) { return layer.plugin != nullptr; });
  const bool is_on_gpu = has_plugins && (runtime.device ? !runtime.device->is_cpu() : devices().size() > 1);
  Assembly assembly =
      assemble(network, {.target = {.max_batch = notes.max_batch, .profiles = &notes.profiles, .is_on_gpu = is_on_gpu},
                         .narrows_int64 = settings.narrows_int64});
  notes.channels_last = assembly.channels_last;
  notes.plugins = assembly.plugins;
  if (notes.plugins.empty()) return assembly;
  runtime.check_overflow = false;  // It runs on the CPU.
  if (!is_on_gpu)
    settings.log(LogLevel::kWarning,
                 "The engine is built on the CPU, so its plugins are given host addresses wherever it runs");
  return assembly;
}

Engine build_network(Network& network, const BuildSettings& settings) {
  PhaseReporter reporter(settings.monitor);
  const auto report = [&](std::string_view stage, int64_t done, int64_t total) {
    if (settings.poll) settings.poll();
    reporter.report(stage, done, total);
  };
  try {
    Engine engine = NetworkBuilder(network, settings, {.device = settings.device, .progress = report}).build();
    reporter.finish();
    return engine;
  } catch (const Error&) {
    reporter.finish();
    throw;
  }
}

}  // namespace camshaft::tensorrt
