#include <camshaft/camshaft.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "compat/foreign_commands.h"
#include "compat/trtexec_exports.h"
#include "compat/trtexec_log.h"
#include "compat/trtexec_shapes.h"
#include "engine/generated_inputs.h"
#include "engine/ports.h"
#include "onnx/import.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"
#include "tools/optimization_level.h"

namespace camshaft::cli::trtexec {
namespace {

Precision precision_from(const Flags& flags) {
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

BuildOptions build_options_from(const Flags& flags) {
  const auto level = static_cast<int64_t>(flags.number("builderOptimizationLevel", 3));
  BuildOptions options{.precision = precision_from(flags), .effort = effort_of_level(level)};
  // Wildcards need the inputs' names, and importing costs little beside building.
  const Model model = import_onnx_file(flags.text("onnx"));
  check_formats(flags, "inputIOFormats", specs_of(model.inputs));
  check_formats(flags, "outputIOFormats", specs_of(model.outputs));
  add_profiles(profiles_from(flags, specs_of(model.inputs)), options);
  return options;
}

void check_outputs(const Flags& flags) {
  if (flags.has("onnx")) protect_model(flags.text("onnx"));
  // Saving an engine under its own name only adds plans to it.
  if (flags.text("loadEngine") != flags.text("saveEngine")) protect_file(flags.text("loadEngine"), "the engine");
  for (const auto& [pattern, path] : parse_named_list(flags.text("loadInputs"))) protect_file(path, "an input");
  if (flags.has("saveEngine")) check_output_path(flags.text("saveEngine"));
  for (const char* flag : {"exportOutput", "exportTimes", "exportProfile", "exportLayerInfo"}) {
    if (flags.has(flag) && flags.text(flag) != kStandardOutput) reserve_output(flags.text(flag));
  }
}

Engine open_engine(const Flags& flags) {
  const bool loads = flags.has("loadEngine");
  if (!loads && !flags.has("onnx"))
    throw Error("Model missing or format not recognized", "give --onnx or --loadEngine");
  check_outputs(flags);
  ProgressDisplay display;
  RuntimeOptions runtime{.progress = [&](auto stage, auto done, auto total) { display.update(stage, done, total); }};
  if (const auto index = static_cast<int>(flags.number("device", 0)); index > 0)
    runtime.device = {Device::Kind::kCuda, index};
  Engine engine = loads ? Engine::load(flags.text("loadEngine"), runtime)
                        : Engine::build(flags.text("onnx"), build_options_from(flags), runtime);
  if (engine.device().is_cpu()) warn("No GPU is usable, so the engine runs on the CPU");
  inform(fmt::format("Selected Device: {}", engine.device_description()));
  inform(fmt::format("Precision: {}", name_of(engine.build_options().precision)));
  inform(fmt::format("Engine {} in {:g} sec.", loads ? "loaded" : "built", display.elapsed_seconds()));
  if (flags.has("saveEngine")) without_interruption([&] { engine.save(flags.text("saveEngine")); });
  return engine;
}

void fill_from_raw_file(const Tensor& tensor, const IoSpec& input, const std::string& path) {
  const SharedBytes file = map_file(path);
  if (input.dtype == DType::kString || file.bytes.size() != tensor.size_bytes()) {
    throw Error(
        fmt::format("Unexpected file size for input file {}: it has {} bytes, and \"{}\" {}[{}] takes {}", path,
                    file.bytes.size(), input.name, name_of(input.dtype), join(tensor.shape()), tensor.size_bytes()),
        "write it with ndarray.tofile(), in that type and shape");
  }
  file.bytes.copy(static_cast<char*>(tensor.data()), file.bytes.size());
}

std::vector<IoValue> inputs_from(const Flags& flags, const Engine& engine) {
  NamedValues values;
  const std::vector<std::string> guessed =
      generate_missing_inputs(engine.inputs(), shapes_to_run(flags, engine), values);
  for (const IoSpec& input : engine.inputs()) {
    const auto is_guessed = [&](const Extent& extent) {
      return std::count(guessed.begin(), guessed.end(), extent.name) > 0;
    };
    if (!input.shape || input.is_optional || std::none_of(input.shape->begin(), input.shape->end(), is_guessed))
      continue;
    warn(fmt::format("Input {} is dynamic, and no shape was given. Automatically overriding shape to: {}", input.name,
                     join(values[input.name].tensor().shape(), "x")));
  }
  for (const auto& [pattern, path] : parse_named_list(flags.text("loadInputs"))) {
    for (const size_t index : find_inputs(pattern, engine.inputs())) {
      const IoSpec& input = engine.inputs()[index];
      fill_from_raw_file(values[input.name].tensor(), input, path);
    }
  }
  return in_input_order(engine.inputs(), values);
}

void execute(const Flags& flags) {
  if (flags.has("verbose")) set_log_level(LogLevel::kDebug);
  const Engine engine = open_engine(flags);
  report_layers(flags, engine);
  if (flags.has("skipInference") || flags.has("buildOnly")) return;
  const std::vector<IoValue> inputs = inputs_from(flags, engine);
  Context context(engine);
  const std::vector<RunTimes> runs = measure(flags, engine, context, inputs);
  print_summary(flags, runs);
  report_times(flags, runs);
  report_outputs(flags, engine, context, inputs);
  report_profile(flags, context, inputs);
}

}  // namespace
}  // namespace camshaft::cli::trtexec

namespace camshaft::cli {

int run_trtexec(std::span<const std::string> arguments) {
  using namespace trtexec;
  const auto announce = [&](std::string_view state) {
    fmt::print("&&&& {} TensorRT.trtexec [TensorRT v101600] [Camshaft {}] # {}\n", state, version(),
               join(arguments, " "));
  };
  set_log_sink([](LogLevel level, std::string_view message) {
    log_line("EWIV"[static_cast<int>(level)], fmt::format("[TRT] {}", message));
  });
  announce("RUNNING");
  try {
    const Flags flags(arguments.subspan(1));
    if (flags.has("help")) {
      fmt::print("{}", usage());
      return 0;
    }
    execute(flags);
  } catch (const std::exception& error) {
    log_line('E', error.what());
    announce("FAILED");
    return 1;
  }
  announce("PASSED");
  return 0;
}

}  // namespace camshaft::cli
