#include "tools/inspection.h"

#include <camshaft/version.h>

#include <nlohmann/json.hpp>

#include "base/check.h"

namespace camshaft {
namespace {

/// inspector/page.html, with its style and scripts in place.
constexpr char kPage[] =
#include "inspector_page.inc"
    ;

Json json_of(const std::vector<ModelOutline::Value>& values) {
  Json list = Json::array();
  for (const auto& [name, type] : values) list.push_back({{"name", name}, {"type", type}});
  return list;
}

Json json_of(const ModelOutline::Node& node) {
  Json attributes = Json::object();
  for (const auto& [name, value] : node.attributes) attributes[name] = value;
  return {{"name", node.name},
          {"op_type", node.op_type},
          {"inputs", json_of(node.inputs)},
          {"outputs", json_of(node.outputs)},
          {"attributes", std::move(attributes)},
          {"inner_nodes", node.inner_nodes}};
}

Json json_of(const Diagnostic& obstacle) {
  return {{"node", obstacle.node},   {"op_type", obstacle.op_type}, {"opset", obstacle.opset},
          {"cause", obstacle.cause}, {"details", obstacle.details}, {"remedy", obstacle.remedy}};
}

template <class T>
Json list_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(json_of(item));
  return list;
}

}  // namespace

Inspection inspect(const std::function<Engine()>& open, const std::function<ModelOutline()>& outline) {
  Inspection inspection;
  try {
    inspection.engine = open();
  } catch (const Error&) {
    if (outline) inspection.outline = outline();
    if (!inspection.outline || inspection.outline->obstacles.empty()) throw;
    return inspection;
  }
  if (outline) inspection.outline = outline();
  inspection.steps = inspection.engine->steps();
  return inspection;
}

Json json_of(const Inspection& inspection, const std::string& path) {
  const auto& [outline, engine, steps] = inspection;
  Json report = engine ? json_of(*engine, path) : Json{{"camshaft", version()}, {"model", path}};
  if (engine) report["weight_bytes"] = engine->weight_bytes();
  report["obstacles"] = outline ? list_of(outline->obstacles) : Json::array();
  if (outline) {
    report["opsets"] = outline->opsets;
    report["operators"] = outline->operator_counts;
    report["graph"] = {{"inputs", json_of(outline->inputs)},
                       {"outputs", json_of(outline->outputs)},
                       {"nodes", list_of(outline->nodes)}};
  }
  report["steps"] = list_of(steps);
  return report;
}

Json parse_verification(std::string_view text) {
  constexpr int kMaxDepth = 16;  // Writing JSON out again is recursive.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth <= kMaxDepth; };
  Json report = Json::parse(text, is_shallow, /*allow_exceptions=*/false);
  if (!report.is_object() || !report.contains("runs") || !report["runs"].is_array()) {
    throw Error("the verification is not a report of verify",
                "write one with: camshaft verify MODEL --kernels --json FILE");
  }
  return report;
}

std::string inspection_page(const Json& report) {
  constexpr std::string_view kPlace = "@REPORT@";
  const std::string_view page(kPage, sizeof(kPage) - 1);
  const size_t place = page.find(kPlace);
  check(place != std::string_view::npos, "the page has a place for the report");

  std::string html(page.substr(0, place));
  // With no "<" in it, no name can end the script element that holds the report.
  for (const char letter : report.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    html += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  }
  return html += page.substr(place + kPlace.size());
}

}  // namespace camshaft
