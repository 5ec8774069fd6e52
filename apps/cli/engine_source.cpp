#include "engine_source.h"

#include <camshaft/load_plugin.h>
#include <camshaft/system.h>
#include <fmt/format.h>

#include <algorithm>

#include "engine/engine_file.h"
#include "engine/planner.h"
#include "protected_files.h"
#include "terminal.h"
#include "tools/shape_text.h"

namespace camshaft::cli {

void EngineSource::declare(Options& options, const std::string& model_help) {
  options.insert(
      options.end(),
      {{"model", &path_, "FILE", model_help},
       {"--device", &device_, "auto|cpu|cuda[:N]|sm_NN",
        "Where to run. auto takes a GPU if one is usable. sm_86, say, builds for a GPU that is not here"},
       {"--precision", &precision_, "fp32|tf32|fp16|bf16|int8|fp8",
        "How far the arithmetic may depart from fp32, the default"},
       {"--weights", &weights_, "int8|int4|fp8", "Quantize the weights of matrix products, which needs no samples"},
       {"--keep-fp32", &build_.keep_fp32, "NODE",
        "A node to keep in fp32: its name, its operator, or a pattern with *"},
       {"--no-overflow-check", &skips_overflow_check_, "", "Do not try an fp16 build on generated inputs"},
       {"--outputs", &build_.outputs, "TENSOR", "A tensor to give in place of the model's outputs. Repeat it for more"},
       {"--state", &state_, "auto|INPUT=OUTPUT",
        "An input that a sequence carries from step to step. Repeat it for more"},
       {"--refittable", &build_.refittable, "", "Keep the model's named weights too, for `camshaft refit`"},
       {"--overridable", &build_.overridable, "WEIGHT",
        "An initializer that a run may feed: its name, or a pattern with *"},
       {"--shape", &shapes_, "NAME=1x3x224x224", "An input's shape to tune for. Other shapes still run"},
       {"--plugin", &plugins_, "LIBRARY", "A plugin with custom operators, to load first"},
       {"--threads", &threads_, "N", "The most threads that a run on the CPU uses. By default, one a processor"},
       {"--effort", &build_.effort, "0..3", "How many candidates to time for each kernel. 0 times none"},
       {"--tuning-limit", &build_.tuning_limit_seconds, "SECONDS", "When to stop timing candidates"}});
}

std::vector<ShapeHint> EngineSource::shapes() const {
  return as_usage([&] { return parse_shape_hints(shapes_); });
}

void EngineSource::load_plugins() const {
  for (const std::string& plugin : plugins_) load_plugin(plugin);
  if (!plugins_.empty()) protect_loaded_libraries();
}

Engine EngineSource::build_or_load() const { return open(path_, path_.ends_with(".engine") || is_engine_file(path_)); }

BuildOptions EngineSource::build_options() const {
  BuildOptions build = build_;
  build.shapes = shapes();
  for (const std::string& pair : state_) {
    const size_t sign = pair.find('=');
    if (pair != "auto" && sign == std::string::npos) throw UsageError("--state takes auto, or INPUT=OUTPUT");
    build.finds_state |= pair == "auto";
    if (pair != "auto") build.state[pair.substr(0, sign)] = pair.substr(sign + 1);
  }
  as_usage([&] {
    if (!precision_.empty()) build.precision = parse_precision(precision_);
    if (!weights_.empty()) build.weights = parse_weight_format(weights_);
    check_options(build);
  });
  return build;
}

RuntimeOptions EngineSource::runtime_options() const {
  if (threads_ < 0) throw UsageError("--threads cannot be negative");
  RuntimeOptions runtime{.threads = threads_, .check_overflow = !skips_overflow_check_};
  as_usage([&] { set_device(runtime, device_); });
  return runtime;
}

Engine EngineSource::open(const std::string& path, bool is_engine) const {
  return open(path, is_engine, [&](const BuildOptions& build, const RuntimeOptions& runtime) {
    const Engine engine = is_engine ? Engine::load(path, runtime) : Engine::build(path, build, runtime);
    const auto require_as_given = [&](std::string_view option, const std::string& given, std::string_view built) {
      if (given.empty() || given == built) return;
      throw Error(fmt::format("{} was built in {}, not {}", path, built, given),
                  fmt::format("leave {} out, or build again from the ONNX model", option));
    };
    require_as_given("--precision", precision_, name_of(engine.build_options().precision));
    require_as_given("--weights", weights_, name_of(engine.build_options().weights));
    return engine;
  });
}

Engine EngineSource::open(const std::string& path, bool is_engine,
                          const std::function<Engine(const BuildOptions&, const RuntimeOptions&)>& make) const {
  const BuildOptions build = build_options();
  RuntimeOptions runtime = runtime_options();
  load_plugins();
  ProgressDisplay display;
  runtime.progress = [&](std::string_view stage, int64_t done, int64_t total) { display.update(stage, done, total); };
  Engine engine = make(build, runtime);
  const std::string_view precision = name_of(engine.build_options().precision);
  if (!build.outputs.empty() && !std::ranges::equal(build.outputs, engine.outputs(), {}, {}, &IoSpec::name)) {
    throw Error(fmt::format("{} was built with other outputs", path),
                "leave --outputs out, or build again from the ONNX model");
  }
  note(fmt::format("{} {} in {:.2f} s: {} on {} ({})", is_engine ? "loaded" : "built", path, display.elapsed_seconds(),
                   precision, engine.device_name(), engine.device_description()));
  return engine;
}

}  // namespace camshaft::cli
