#include <camshaft/camshaft.h>
#include <camshaft/load_plugin.h>
#include <fmt/format.h>

#include "base/text.h"
#include "compat/foreign_commands.h"
#include "compat/trtexec_build.h"
#include "compat/trtexec_exports.h"
#include "compat/trtexec_inputs.h"
#include "compat/trtexec_log.h"
#include "compat/trtexec_shapes.h"
#include "engine/ports.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"

namespace camshaft::cli::trtexec {
namespace {

void load_plugins(const Flags& flags) {
  for (const auto& [name, path] : flags.all()) {
    if (name != "plugins" && name != "staticPlugins" && name != "dynamicPlugins") continue;
    load_plugin(path);
    protect_loaded_libraries();
  }
}

void check_outputs(const Flags& flags) {
  if (flags.has("onnx")) protect_model(flags.text("onnx"));
  if (!flags.optional_text("refitFromOnnx").empty()) protect_model(flags.text("refitFromOnnx"));
  // Saving an engine under its own name only adds plans to it.
  if (flags.text("loadEngine") != flags.text("saveEngine")) protect_file(flags.text("loadEngine"), "the engine");
  for (const auto& [pattern, path] : parse_named_list(flags.text("loadInputs"))) protect_file(path, "an input");
  protect_file(flags.text("calib"), "the calibration cache");
  if (flags.has("saveEngine")) check_output_path(flags.text("saveEngine"));
  for (const char* flag : {"exportOutput", "exportTimes", "exportProfile", "exportLayerInfo"}) {
    if (flags.has(flag) && flags.text(flag) != kStandardOutput) reserve_output(flags.text(flag));
  }
}

/// The flag may name the model, or leave that to --onnx.
Engine refitted(const Engine& engine, const Flags& flags, const ProgressCallback& progress) {
  const std::string path = flags.text(flags.optional_text("refitFromOnnx").empty() ? "onnx" : "refitFromOnnx");
  if (path.empty()) throw Error("--refitFromOnnx has no model to take the weights from", "give --onnx");
  return engine.refit_from_onnx(path, progress);
}

Engine open_engine(const Flags& flags) {
  const bool loads = flags.has("loadEngine");
  if (!loads && !flags.has("onnx"))
    throw Error("Model missing or format not recognized", "give --onnx or --loadEngine");
  load_plugins(flags);
  check_outputs(flags);
  ProgressDisplay display;
  RuntimeOptions runtime{.progress = [&](auto stage, auto done, auto total) { display.update(stage, done, total); }};
  if (const auto index = static_cast<int>(flags.number("device", 0)); index > 0)
    runtime.device = {Device::Kind::kCuda, index};
  Engine engine = loads ? Engine::load(flags.text("loadEngine"), runtime) : build_engine(flags, runtime);
  if (flags.has("refitFromOnnx")) engine = refitted(engine, flags, runtime.progress);
  if (flags.has("dumpRefit")) {
    for (const IoSpec& weight : engine.weights())
      inform(fmt::format("Refittable weights: {} {}", weight.name, type_string(weight)));
  }
  if (engine.device().is_cpu()) warn("No GPU is usable, so the engine runs on the CPU");
  inform(fmt::format("Selected Device: {}", engine.device_description()));
  inform(fmt::format("Precision: {}", name_of(engine.build_options().precision)));
  inform(fmt::format("Engine {} in {:g} sec.", loads ? "loaded" : "built", display.elapsed_seconds()));
  if (flags.has("saveEngine")) without_interruption([&] { engine.save(flags.text("saveEngine")); });
  return engine;
}

void execute(const Flags& flags) {
  if (flags.has("verbose")) set_log_level(LogLevel::kDebug);
  const Engine engine = open_engine(flags);
  report_layers(flags, engine);
  if (flags.has("skipInference") || flags.has("buildOnly")) return;
  const std::vector<IoValue> inputs =
      in_input_order(engine.inputs(), inputs_from(flags, engine.inputs(), shapes_to_run(flags, engine)));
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
