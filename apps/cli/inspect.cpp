#include <camshaft/context.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "command.h"
#include "engine/engine_file.h"
#include "engine_source.h"
#include "input_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "short_shapes.h"
#include "tools/inspection.h"

namespace camshaft::cli {
namespace {

void print_hints(const Engine& engine) {
  const auto describe_shape = [](const auto& entry) {
    return fmt::format("{}={}", entry.first, join(entry.second, "x"));
  };
  for (const ShapeHint& hint : engine.build_options().shapes) {
    fmt::print("tuned   {}\n", join(hint, " ", describe_shape));
  }
}

/// For a model that has no engine.
void print_ports(const ModelOutline& outline, ShortShapes& shapes) {
  for (const auto& [name, type] : outline.inputs) fmt::print("input   {}: {}\n", name, type.empty() ? "?" : type);
  for (const auto& [name, type] : outline.outputs)
    fmt::print("output  {}: {}\n", name, type.empty() ? "?" : shapes.shorten(type));
}

void print_operators(const ModelOutline& outline) {
  const auto describe_opset = [](const auto& entry) { return fmt::format("{} {}", entry.first, entry.second); };
  fmt::print("opsets  {}\n\n", join(outline.opsets, ", ", describe_opset));
  std::vector<std::pair<std::string, int64_t>> counts(outline.operator_counts.begin(), outline.operator_counts.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.second; });
  int64_t total = 0;
  for (const auto& [name, count] : counts) {
    fmt::print("{:>7} {}\n", count, name);
    total += count;
  }
  fmt::print("{:>7} nodes in all\n", total);
}

void print_steps(const std::vector<StepReport>& steps, ShortShapes& shapes) {
  std::map<std::string, int> counts;
  fmt::print("\n");
  for (const StepReport& step : steps) {
    ++counts[step.kind];
    fmt::print("{:<9}{:{}}{}{}{}{}{}{}{}\n", step.kind, "", 2 * step.depth, step.operation,
               step.results.empty() ? "" : " -> ", shapes.shorten(step.results),
               step.tactic.empty() || step.kind != "kernel" ? "" : fmt::format("  [{}]", step.tactic),
               step.calls > 0 ? fmt::format("  {:.4f} ms", step.milliseconds) : "", step.nodes.empty() ? "" : "  from ",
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

void print_text(const Inspection& inspection) {
  const auto& [outline, engine, steps] = inspection;
  ShortShapes shapes;
  if (engine) {
    cli::print_ports(*engine, shapes);
    print_hints(*engine);
    fmt::print("weights {}\n", describe_bytes(static_cast<double>(engine->weight_bytes())));
  } else if (outline) {
    print_ports(*outline, shapes);
  }
  if (outline) print_operators(*outline);
  if (engine) {
    print_steps(steps, shapes);
    print_host_work(steps);
  }
  if (const std::string legend = shapes.legend(); !legend.empty()) fmt::print("\n{}", legend);
}

class Inspect : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options);
    inputs_.declare(options);
    options.insert(options.end(),
                   {{"--profile", &profile_, "", "Run the model, and time each step"},
                    {"--verification", &verification_, "FILE", "Show the errors in this JSON report of verify"},
                    {"--html", &html_, "FILE", "Write a page that shows the graph, and works offline"},
                    {"--json", &json_, "FILE", "Write the description as JSON. - is standard output"}});
  }

  void run() override {
    protect_model(source_.path());
    inputs_.protect_files();
    protect_file(verification_, "the report of verify");
    check_json_path(json_);
    if (!html_.empty()) check_output_path(html_);
    const Json verification = verification_.empty() ? Json() : parse_verification(map_file(verification_).bytes);

    const Inspection inspection = look();
    if (json_ != kStandardOutput) print_text(inspection);
    Json report = camshaft::json_of(inspection, source_.path());
    if (!verification.is_null()) report["verification"] = verification;
    if (!html_.empty()) write_output(html_, inspection_page(report));
    if (!json_.empty()) write_json(json_, report);
    if (!inspection.engine && inspection.outline) {
      std::fflush(stdout);  // So that the obstacles come last.
      throw Error(inspection.outline->obstacles);
    }
  }

 private:
  Inspection look() const {
    const std::string& path = source_.path();
    std::function<ModelOutline()> outline;
    if (!path.ends_with(".engine") && !is_engine_file(path))
      outline = [&] { return outline_onnx_file(path, source_.build_options().outputs); };
    Inspection inspection = inspect([&] { return source_.build_or_load(); }, outline);
    if (inspection.engine && (profile_ || inputs_.names_files())) {
      const Engine& engine = *inspection.engine;
      inspection.steps = Context(engine).profile(inputs_.read_or_generate(engine, source_.shapes()));
    }
    return inspection;
  }

  EngineSource source_{/*default_effort=*/0};  // Tuning changes nothing but the times.
  InputSource inputs_;
  bool profile_ = false;
  std::string verification_;
  std::string html_;
  std::string json_;
};

const bool kRegistered =
    register_command<Inspect>(50, "inspect", "Show a model's inputs, outputs, operators, obstacles and kernels");

}  // namespace
}  // namespace camshaft::cli
