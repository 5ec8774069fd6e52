#include "compat/trtexec_build.h"

#include <camshaft/quantize.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "compat/trtexec_inputs.h"
#include "compat/trtexec_log.h"
#include "compat/trtexec_network.h"
#include "compat/trtexec_pins.h"
#include "compat/trtexec_shapes.h"
#include "engine/build_from_syntax.h"
#include "engine/ports.h"
#include "onnx/import.h"
#include "onnx/model_importer.h"
#include "passes/absorb_quantization.h"
#include "tensorrt/calibrate.h"
#include "tools/optimization_level.h"

namespace camshaft::cli::trtexec {
namespace {

Precision precision_from(const Flags& flags, const Model& model) {
  if (flags.has("fp8") && !flags.has("stronglyTyped")) {
    if (is_quantized(*model.graph)) return Precision::kFp8;
    warn(
        "--fp8 has no effect on a model without Q/DQ nodes. `camshaft build --precision fp8 --samples` calibrates one");
  }
  const bool wants_fp16 = flags.has("fp16") || flags.has("best");
  if (wants_fp16 || flags.has("bf16")) {
    if (!flags.has("stronglyTyped")) return wants_fp16 ? Precision::kFp16 : Precision::kBf16;
    warn("--stronglyTyped keeps the model's own types, so the precision flags are dropped");
  }
  return flags.has("noTF32") ? Precision::kFp32 : Precision::kTf32;
}

BuildOptions build_options_from(const Flags& flags, const Model& model) {
  const auto level = static_cast<int64_t>(flags.number("builderOptimizationLevel", 3));
  BuildOptions options{.precision = precision_from(flags, model), .effort = effort_of_level(level)};
  for (const char* flag : {"refit", "refitFromOnnx", "stripWeights", "stripAllWeights", "weightless"})
    options.refittable |= flags.has(flag);
  return options;
}

/// Nothing if the engine is to stay in floats.
std::optional<Calibration> calibration_from(const Flags& flags, const Model& model, const ShapeHint& shapes) {
  if ((!flags.has("int8") && !flags.has("best")) || flags.has("stronglyTyped") || is_quantized(*model.graph)) {
    if (flags.has("calib")) warn("--calib has no effect without --int8, or on a model that has Q/DQ nodes");
    return std::nullopt;
  }
  if (flags.has("calib")) {
    if (std::filesystem::exists(flags.text("calib"))) {
      return Calibration{.cache = std::string(map_file(flags.text("calib")).bytes)};
    }
    warn(fmt::format("--calib names {}, which does not exist", flags.text("calib")));
  }
  if (flags.has("saveEngine") && !flags.has("loadInputs")) {
    warn(
        "INT8 needs --calib, --loadInputs or Q/DQ nodes, so the engine stays in floats. Invented ranges would give "
        "wrong results");
    return std::nullopt;
  }
  warn(flags.has("loadInputs")
           ? "INT8 is calibrated on the one set of --loadInputs. `camshaft build --samples` takes more"
           : "INT8 is calibrated on generated inputs, which serves only for timing");
  return Calibration{
      .sample_count = 1,
      .read_sample = [sample = inputs_from(flags, specs_of(model.inputs), shapes)](size_t) { return sample; },
      .ranges = RangeMethod::kMinMax,
      .max_error = flags.has("loadInputs") ? 0 : std::numeric_limits<double>::infinity()};
}

}  // namespace

Engine build_engine(const Flags& flags, RuntimeOptions runtime) {
  const std::unique_ptr<tensorrt::Network> network = network_from(flags);
  std::optional<ModelSyntax> edited;
  BuildOptions options;
  std::optional<Calibration> calibration;
  {
    // Wildcards need the inputs' names, and importing costs little beside building.
    const Model model = network ? import_model(assemble(*network, {}).model) : import_onnx_file(flags.text("onnx"));
    options = build_options_from(flags, model);
    const std::vector<IoSpec> inputs = specs_of(model.inputs);
    const std::vector<Profile> profiles = profiles_from(flags, inputs);
    tensorrt::EngineNotes notes{.profiles = with_values_apart(profiles, inputs)};
    if (network) edited = assemble_to_build(*network, {.log = log_message}, notes, runtime).model;
    for (const tensorrt::Profile& profile : notes.profiles)
      options.shapes.push_back(notes.in_model_order(usual_of(profile.shapes)));
    notes.write(options);
    calibration = calibration_from(flags, model, notes.in_model_order(usual_of(profiles.front())));
    if (calibration) options.precision = Precision::kInt8;
    options.keep_fp32 = nodes_to_keep(flags, model, options.precision);
  }
  if (!calibration)
    return edited ? build_from_syntax(*std::move(edited), options, runtime)
                  : Engine::build(flags.text("onnx"), options, runtime);
  if (std::exchange(options.refittable, false))
    warn("A calibrated engine is not refittable: its ranges fit its weights");
  const auto [engine, report] = edited ? tensorrt::build_calibrated(*edited, options, *calibration, runtime)
                                       : build_calibrated(flags.text("onnx"), options, *calibration, runtime);
  for (const auto& [name, op_type, reason] : report.layers) {
    if (!reason.empty()) inform(fmt::format("{} ({}) stays in floats: {}", name, op_type, reason));
  }
  return engine;
}

}  // namespace camshaft::cli::trtexec
