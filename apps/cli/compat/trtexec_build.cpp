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
#include "compat/trtexec_pins.h"
#include "compat/trtexec_shapes.h"
#include "engine/ports.h"
#include "onnx/import.h"
#include "passes/absorb_quantization.h"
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

/// Inputs and outputs keep the model's types and are row-major, so only a format that says just that is accepted.
void check_formats(const Flags& flags, std::string_view flag, std::span<const IoSpec> specs) {
  const std::string listed = flags.text(flag);
  const std::vector<std::string_view> formats = split(listed, ',');
  for (size_t i = 0; i < specs.size() && !formats.empty(); ++i) {
    const std::string_view format = formats[std::min(i, formats.size() - 1)];
    const DType dtype = specs[i].dtype;
    const std::string_view type = dtype == DType::kFloat32    ? "fp32"
                                  : dtype == DType::kFloat16  ? "fp16"
                                  : dtype == DType::kBFloat16 ? "bf16"
                                                              : name_of(dtype);
    if (format == "chw" || format == fmt::format("{}:chw", type)) continue;
    throw Error(fmt::format("--{} cannot make \"{}\" {}: it is {}:chw in the model", flag, specs[i].name, format, type),
                "leave the flag out, or export the model with that type");
  }
}

BuildOptions build_options_from(const Flags& flags, const Model& model) {
  const auto level = static_cast<int64_t>(flags.number("builderOptimizationLevel", 3));
  BuildOptions options{.precision = precision_from(flags, model), .effort = effort_of_level(level)};
  for (const char* flag : {"refit", "refitFromOnnx", "stripWeights", "stripAllWeights", "weightless"})
    options.refittable |= flags.has(flag);
  check_formats(flags, "inputIOFormats", specs_of(model.inputs));
  check_formats(flags, "outputIOFormats", specs_of(model.outputs));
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

Engine build_engine(const Flags& flags, const RuntimeOptions& runtime) {
  BuildOptions options;
  std::optional<Calibration> calibration;
  {
    // Wildcards need the inputs' names, and importing costs little beside building.
    const Model model = import_onnx_file(flags.text("onnx"));
    options = build_options_from(flags, model);
    const std::vector<IoSpec> inputs = specs_of(model.inputs);
    const std::vector<Profile> profiles = profiles_from(flags, inputs);
    add_profiles(profiles, inputs, options);
    calibration = calibration_from(flags, model, usual_of(profiles.front()));
    if (calibration) options.precision = Precision::kInt8;
    options.keep_fp32 = nodes_to_keep(flags, model, options.precision);
  }
  if (!calibration) return Engine::build(flags.text("onnx"), options, runtime);
  if (std::exchange(options.refittable, false))
    warn("A calibrated engine is not refittable: its ranges fit its weights");
  const auto [engine, report] = build_calibrated(flags.text("onnx"), options, *calibration, runtime);
  for (const auto& [name, op_type, reason] : report.layers) {
    if (!reason.empty()) inform(fmt::format("{} ({}) stays in floats: {}", name, op_type, reason));
  }
  return engine;
}

}  // namespace camshaft::cli::trtexec
