#include "reports.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "output_file.h"

namespace camshaft::cli {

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

void print_ports(const Engine& engine, ShortShapes& shapes) {
  for (const IoSpec& input : engine.inputs()) {
    fmt::print("input   {}: {}{}\n", input.name, type_string(input), input.is_read_on_host ? ", read on the host" : "");
  }
  for (const IoSpec& output : engine.outputs())
    fmt::print("output  {}: {}\n", output.name, shapes.shorten(type_string(output)));
}

void check_json_path(const std::string& path) {
  if (!path.empty() && path != kStandardOutput) check_output_path(path);
}

void write_json(const std::string& path, const Json& report) {
  const std::string text = report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (path == kStandardOutput) return fmt::print("{}", text);
  write_output(path, text);
}

}  // namespace camshaft::cli
