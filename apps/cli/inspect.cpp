#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "command.h"
#include "engine_source.h"
#include "output_file.h"
#include "reports.h"

namespace camshaft::cli {
namespace {

void print_hints(const Engine& engine) {
  const auto describe_shape = [](const auto& entry) {
    return fmt::format("{}={}", entry.first, join(entry.second, "x"));
  };
  for (const ShapeHint& hint : engine.build_options().shapes)
    fmt::print("tuned   {}\n", join(hint, " ", describe_shape));
}

void print_steps(const std::vector<StepReport>& steps) {
  std::map<std::string, int> counts;
  fmt::print("\n");
  for (const StepReport& step : steps) {
    ++counts[step.kind];
    fmt::print("{:<9}{:{}}{}{}{}{}{}\n", step.kind, "", 2 * step.depth, step.operation,
               step.results.empty() ? "" : " -> ", step.results, step.nodes.empty() ? "" : "  from ",
               describe_nodes(step));
  }
  const auto describe_count = [](const auto& entry) { return fmt::format("{} {}", entry.second, entry.first); };
  fmt::print("\nsteps: {}\n", steps.empty() ? "none" : join(counts, ", ", describe_count));
}

void print_host_work(const std::vector<StepReport>& steps) {
  std::vector<std::string> lines;
  for (const StepReport& step : steps) {
    if (step.kind == "host") lines.push_back(fmt::format("\n  {}: {}", step.operation, describe_nodes(step)));
  }
  fmt::print("work on data that only the host can do:{}\n", lines.empty() ? " none" : join(lines, ""));
}

class Inspect : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options);
    options.push_back({"--json", &json_, "FILE", "Write the description as JSON. - is standard output"});
  }

  void run() override {
    if (!json_.empty() && json_ != kStandardOutput) check_output_path(json_, source_.path());
    const Engine engine = source_.build_or_load();
    const std::vector<StepReport> steps = engine.steps();
    if (json_ != kStandardOutput) {
      print_ports(engine);
      print_hints(engine);
      print_steps(steps);
      print_host_work(steps);
    }
    if (json_.empty()) return;
    Json report = json_of(engine, source_.path());
    report["steps"] = Json::array();
    for (const StepReport& step : steps) report["steps"].push_back(json_of(step));
    write_json(json_, report);
  }

 private:
  EngineSource source_{/*default_effort=*/0};  // Tuning changes nothing that is shown.
  std::string json_;
};

const bool kRegistered =
    register_command<Inspect>(50, "inspect", "Show the inputs, the outputs, and the steps of a run");

}  // namespace
}  // namespace camshaft::cli
