#include "compat/trtexec_exports.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/dtypes.h"
#include "base/host_tensor.h"
#include "base/text.h"
#include "compat/trtexec_log.h"
#include "output_file.h"
#include "reports.h"

namespace camshaft::cli::trtexec {
namespace {

constexpr int kProfileRuns = 20;

std::string layer_name(const StepReport& step) {
  const auto name = [](const StepReport::OnnxNode& node) { return node.name.empty() ? node.op_type : node.name; };
  return step.nodes.empty() ? step.operation : join(step.nodes, " + ", name);
}

Json values_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return tensor.elements<std::string>();
  if (is_opaque(tensor.dtype())) return tensor.elements<uint8_t>();
  return is_float(tensor.dtype()) ? Json(to_doubles(tensor)) : Json(to_ints(tensor));
}

void write_raw(std::string name, std::string_view role, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) throw Error(fmt::format("\"{}\" holds strings, which have no raw form", name));
  std::replace(name.begin(), name.end(), '/', '_');
  const std::string_view type = tensor.dtype() == DType::kFloat32   ? "Float"
                                : tensor.dtype() == DType::kFloat16 ? "Half"
                                                                    : name_of(tensor.dtype());
  write_output(fmt::format("{}.{}.{}.{}.raw", name, role, join(tensor.shape(), "."), type),
               {static_cast<const char*>(tensor.data()), tensor.size_bytes()});
}

}  // namespace

void report_layers(const Flags& flags, const Engine& engine) {
  Json report = {{"Layers", Json::array()}, {"Bindings", Json::array()}};
  for (const StepReport& step : engine.steps()) {
    if (step.kind != "view") report["Layers"].push_back(layer_name(step));
  }
  for (const IoSpec& input : engine.inputs()) report["Bindings"].push_back(input.name);
  for (const IoSpec& output : engine.outputs()) report["Bindings"].push_back(output.name);
  if (flags.has("exportLayerInfo")) write_json(flags.text("exportLayerInfo"), report);
  if (!flags.has("dumpLayerInfo")) return;
  for (const auto& [title, names] : report.items()) {
    inform(fmt::format("{}:\n{}", title, join(names.get<std::vector<std::string>>(), "\n")));
  }
}

void report_times(const Flags& flags, std::span<const RunTimes> runs) {
  if (!flags.has("exportTimes")) return;
  Json report = Json::array();
  for (const RunTimes& run : runs) {
    const double uploaded = run.start + run.upload;
    const double computed = uploaded + run.compute;
    report.push_back({{"startEnqMs", uploaded},
                      {"endEnqMs", uploaded + run.enqueue},
                      {"startH2dMs", run.start},
                      {"endH2dMs", uploaded},
                      {"startComputeMs", uploaded},
                      {"endComputeMs", computed},
                      {"startD2hMs", computed},
                      {"endD2hMs", computed + run.download},
                      {"h2dMs", run.upload},
                      {"computeMs", run.compute},
                      {"d2hMs", run.download},
                      {"latencyMs", run.latency()},
                      {"endToEndMs", run.end - run.start}});
  }
  write_json(flags.text("exportTimes"), report);
}

void report_outputs(const Flags& flags, const Engine& engine, Context& context, std::span<const IoValue> inputs) {
  const bool is_raw = flags.has("dumpRawBindingsToFile");
  if (!is_raw && !flags.has("dumpOutput") && !flags.has("exportOutput")) return;
  for (size_t i = 0; is_raw && i < inputs.size(); ++i) write_raw(engine.inputs()[i].name, "input", inputs[i].tensor());
  Json report = Json::array();
  for (const IoValue& output : context.run(inputs)) {
    const std::string& name = engine.outputs()[report.size()].name;
    const std::string dimensions = join(output.tensor().shape(), "x");
    const Json values = values_of(output.tensor());
    if (is_raw) write_raw(name, "output", output.tensor());
    if (flags.has("dumpOutput")) {
      inform(fmt::format("{}: ({})", name, dimensions));
      inform(join(values, " ", [](const Json& value) {
        return value.is_number_float() ? fmt::format("{:g}", value.get<double>()) : value.dump();
      }));
    }
    report.push_back({{"name", name}, {"dimensions", dimensions}, {"values", values}});
  }
  if (flags.has("exportOutput")) write_json(flags.text("exportOutput"), report);
}

void report_profile(const Flags& flags, Context& context, std::span<const IoValue> inputs) {
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  const std::vector<StepReport> steps = context.profile(inputs, kProfileRuns);
  double total = 0;
  for (const StepReport& step : steps) total += step.milliseconds;
  Json report = Json::array({{{"count", kProfileRuns}}});
  std::string table = fmt::format(
      "=== Profile ({} iterations ) ===\n   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer", kProfileRuns);
  for (const StepReport& step : steps) {
    const double each = step.milliseconds;
    const double percentage = total > 0 ? 100 * each / total : 0;
    report.push_back({{"name", layer_name(step)},
                      {"timeMs", each * kProfileRuns},
                      {"averageMs", each},
                      {"medianMs", each},
                      {"percentage", percentage}});
    table += fmt::format("\n{:11.2f} {:12.4f} {:12.4f} {:9.1f}   {}", each * kProfileRuns, each, each, percentage,
                         layer_name(step));
  }
  if (flags.has("exportProfile")) write_json(flags.text("exportProfile"), report);
  if (!flags.has("dumpProfile")) return;
  for (const std::string_view line : split(table, '\n')) inform(line);
}

}  // namespace camshaft::cli::trtexec
