#include <camshaft/context.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "command.h"
#include "engine_source.h"
#include "input_source.h"
#include "protected_files.h"
#include "reports.h"
#include "tools/benchmark.h"

namespace camshaft::cli {
namespace {

struct Measurements {
  ShapeHint input_shapes;
  BenchmarkResult latency;
  size_t peak_memory_bytes = 0;
  size_t weight_bytes = 0;
  std::vector<StepReport> steps;
};

void print_latency(std::string_view title, const Latency& latency) {
  fmt::print("{:<13}median {:.4g} ms (min {:.4g}, mean {:.4g}, p95 {:.4g}, max {:.4g}; {} runs)\n", title,
             latency.median, latency.min, latency.mean, latency.p95, latency.max, latency.runs);
}

/// Billions a second, or blank where there is nothing to count.
std::string rate(double amount, double milliseconds) {
  return amount > 0 && milliseconds > 0 ? fmt::format("{:.1f}", amount / milliseconds / 1e6) : "";
}

/// The share of the device's peak bandwidth or arithmetic rate, or blank where that is unknown.
std::string share_of_limit(const StepReport& step) {
  const bool is_known = step.floor_milliseconds > 0 && step.milliseconds > 0;
  return is_known ? fmt::format("{:.0f}%", 100 * step.floor_milliseconds / step.milliseconds) : "";
}

void print_profile(std::vector<StepReport> steps) {
  std::stable_sort(steps.begin(), steps.end(),
                   [](const auto& a, const auto& b) { return a.milliseconds > b.milliseconds; });
  double total = 0;
  for (const StepReport& step : steps) total += step.milliseconds;
  fmt::print("\n{:>9} {:>6} {:>8} {:>9} {:>8}  {}\n", "ms", "share", "GB/s", "GFLOP/s", "of limit",
             "step [tactic]: ONNX nodes");
  for (const StepReport& step : steps) {
    fmt::print("{:9.4f} {:5.1f}% {:>8} {:>9} {:>8}  {}{} [{}]: {}\n", step.milliseconds,
               total > 0 ? 100 * step.milliseconds / total : 0, rate(step.bytes, step.milliseconds),
               rate(step.flops, step.milliseconds), share_of_limit(step), step.operation,
               step.calls > 1 ? fmt::format(" x{}", step.calls) : "", step.tactic.empty() ? step.kind : step.tactic,
               describe_nodes(step));
  }
  fmt::print("{:9.4f} in {} steps, each timed apart\n", total, steps.size());
}

void print_text(const Measurements& measured) {
  for (const auto& [name, shape] : measured.input_shapes) fmt::print("{:<13}{} [{}]\n", "input", name, join(shape));
  print_latency("latency", measured.latency.on_device);
  if (measured.latency.with_copies) print_latency("with copies", *measured.latency.with_copies);
  fmt::print("{:<13}{:.1f} runs/s\n", "throughput", 1000 / measured.latency.on_device.mean);
  fmt::print("{:<13}{} of activations and {} of weights\n", "peak memory",
             describe_bytes(static_cast<double>(measured.peak_memory_bytes)),
             describe_bytes(static_cast<double>(measured.weight_bytes)));
  if (!measured.steps.empty()) print_profile(measured.steps);
}

Json json_of(const Latency& latency) {
  return {{"runs", latency.runs}, {"min", latency.min}, {"median", latency.median},
          {"mean", latency.mean}, {"p95", latency.p95}, {"max", latency.max}};
}

void add_to(Json& report, const Measurements& measured) {
  report["input_shapes"] = measured.input_shapes;
  report["latency_ms"] = json_of(measured.latency.on_device);
  if (measured.latency.with_copies) report["latency_with_copies_ms"] = json_of(*measured.latency.with_copies);
  report["peak_memory_bytes"] = measured.peak_memory_bytes;
  report["weight_bytes"] = measured.weight_bytes;
  for (const StepReport& step : measured.steps) report["steps"].push_back(cli::json_of(step));
}

class Bench : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options);
    inputs_.declare(options);
    options.insert(options.end(), {{"--duration", &timing_.seconds, "SECONDS", "Measure for at least this long"},
                                   {"--runs", &timing_.runs, "N", "Measure at least this many runs"},
                                   {"--warm-up", &timing_.warm_up_seconds, "SECONDS", "Run this long beforehand"},
                                   {"--profile", &profile_, "", "Also time each step"},
                                   {"--json", &json_, "FILE", "Write the results as JSON. - is standard output"}});
  }

  void run() override {
    const auto is_duration = [](double seconds) { return std::isfinite(seconds) && seconds >= 0; };
    if (timing_.runs < 1) throw UsageError("--runs must be 1 or more");
    if (!is_duration(timing_.seconds) || !is_duration(timing_.warm_up_seconds)) {
      throw UsageError("--duration and --warm-up must be 0 or more seconds");
    }
    protect_model(source_.path());
    inputs_.protect_files();
    check_json_path(json_);

    const Engine engine = source_.build_or_load();
    const Measurements measured = measure(engine);
    if (json_ != kStandardOutput) print_text(measured);
    if (json_.empty()) return;
    Json report = cli::json_of(engine, source_.path());
    add_to(report, measured);
    write_json(json_, report);
  }

 private:
  Measurements measure(const Engine& engine) const {
    const std::vector<IoValue> inputs = inputs_.read_or_generate(engine, source_.shapes());
    Context context(engine);
    Measurements measured{.latency = benchmark(engine, context, inputs, timing_)};
    measured.peak_memory_bytes = context.peak_memory_bytes();
    measured.weight_bytes = engine.weight_bytes();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_tensor()) measured.input_shapes[engine.inputs()[i].name] = inputs[i].tensor().shape();
    }
    if (profile_) measured.steps = context.profile(inputs, timing_.runs);
    return measured;
  }

  EngineSource source_;
  InputSource inputs_;
  BenchmarkOptions timing_;
  bool profile_ = false;
  std::string json_;
};

const bool kRegistered = register_command<Bench>(30, "bench", "Measure how long a run takes");

}  // namespace
}  // namespace camshaft::cli
