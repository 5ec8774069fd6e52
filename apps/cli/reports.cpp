#include "reports.h"

#include <camshaft/system.h>
#include <camshaft/version.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "output_file.h"

namespace camshaft::cli {
namespace {

Json json_of(const std::vector<IoSpec>& specs) {
  Json list = Json::array();
  for (const IoSpec& spec : specs) {
    Json shape = spec.shape ? Json::array() : Json();
    for (const Extent& extent : spec.shape.value_or(std::vector<Extent>{})) {
      shape.push_back(extent.size < 0 ? Json(extent.name) : Json(extent.size));
    }
    list.push_back({{"name", spec.name},
                    {"dtype", name_of(spec.dtype)},
                    {"shape", shape},
                    {"sequence", spec.is_sequence},
                    {"optional", spec.is_optional},
                    {"read_on_host", spec.is_read_on_host}});
  }
  return list;
}

}  // namespace

std::string describe_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  for (const char* unit : {"KiB", "MiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.2f} GiB", bytes / 1024);
}

std::string describe_nodes(const StepReport& step) {
  const auto shown = std::span(step.nodes).first(std::min<size_t>(step.nodes.size(), 3));
  const std::string names =
      join(shown, ", ", [](const StepReport::OnnxNode& node) { return node.name.empty() ? node.op_type : node.name; });
  return shown.size() == step.nodes.size() ? names
                                           : fmt::format("{} and {} more", names, step.nodes.size() - shown.size());
}

void print_ports(const Engine& engine) {
  for (const IoSpec& input : engine.inputs()) {
    fmt::print("input   {}: {}{}\n", input.name, type_string(input), input.is_read_on_host ? ", read on the host" : "");
  }
  for (const IoSpec& output : engine.outputs()) fmt::print("output  {}: {}\n", output.name, type_string(output));
}

Json json_of(const Engine& engine, const std::string& path) {
  return {{"camshaft", version()},
          {"model", path},
          {"device", to_string(engine.device())},
          {"device_description", engine.device_description()},
          {"precision", name_of(engine.build_options().precision)},
          {"tuned_shapes", engine.build_options().shapes},
          {"inputs", json_of(engine.inputs())},
          {"outputs", json_of(engine.outputs())}};
}

Json json_of(const StepReport& step) {
  Json nodes = Json::array();
  for (const auto& [name, op_type] : step.nodes) nodes.push_back({{"name", name}, {"op_type", op_type}});
  Json json = {{"kind", step.kind},
               {"depth", step.depth},
               {"operation", step.operation},
               {"results", step.results},
               {"nodes", nodes}};
  if (step.calls == 0) return json;
  json.update({{"tactic", step.tactic},
               {"calls", step.calls},
               {"milliseconds", step.milliseconds},
               {"bytes", step.bytes},
               {"flops", step.flops}});
  return json;
}

void write_json(const std::string& path, const Json& report) {
  const std::string text = report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (path == kStandardOutput) return fmt::print("{}", text);
  without_interruption([&] {
    AtomicFile file(path);
    file.write(text);
    file.commit();
  });
}

}  // namespace camshaft::cli
