#include "tools/json_reports.h"

#include <camshaft/version.h>

#include <nlohmann/json.hpp>

namespace camshaft {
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

Json json_of(const Engine& engine, const std::string& path) {
  return {{"camshaft", version()},
          {"model", path},
          {"device", engine.device_name()},
          {"device_description", engine.device_description()},
          {"precision", name_of(engine.build_options().precision)},
          {"tuned_shapes", engine.build_options().shapes},
          {"inputs", json_of(engine.inputs())},
          {"outputs", json_of(engine.outputs())}};
}

Json json_of_nodes(const std::vector<StepReport::OnnxNode>& nodes) {
  Json list = Json::array();
  for (const auto& [name, op_type] : nodes) list.push_back({{"name", name}, {"op_type", op_type}});
  return list;
}

Json json_of(const StepReport& step) {
  Json json = {{"kind", step.kind},
               {"depth", step.depth},
               {"operation", step.operation},
               {"results", step.results},
               {"nodes", json_of_nodes(step.nodes)},
               {"precision", step.precision},
               {"reads", step.reads}};
  if (!step.tactic.empty()) json["tactic"] = step.tactic;
  if (step.calls == 0) return json;
  json.update({{"tactic", step.tactic},
               {"calls", step.calls},
               {"milliseconds", step.milliseconds},
               {"bytes", step.bytes},
               {"flops", step.flops}});
  if (step.floor_milliseconds > 0) json["floor_milliseconds"] = step.floor_milliseconds;
  return json;
}

}  // namespace camshaft
