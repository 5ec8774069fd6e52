// What `camshaft inspect` and camshaft.inspect() find out, as JSON and as a page.
#pragma once

#include <camshaft/engine.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/outline.h"
#include "tools/json_reports.h"

namespace camshaft {

struct Inspection {
  std::optional<ModelOutline> outline;  ///< Absent for an engine file, which does not keep the ONNX graph.
  std::optional<Engine> engine;         ///< Absent if the outline has obstacles.
  std::vector<StepReport> steps;        ///< The engine's, or a profile of them.
};

/// `outline` is empty for an engine file. If `open` fails for any reason but the model's obstacles, so does this.
Inspection inspect(const std::function<Engine()>& open, const std::function<ModelOutline()>& outline);

Json json_of(const Inspection& inspection, const std::string& path);
/// Reads the JSON report of `verify`, to be shown as the field "verification" of an inspection's.
Json parse_verification(std::string_view text);
/// One HTML page that shows an inspection's JSON, and needs nothing else.
std::string inspection_page(const Json& report);

}  // namespace camshaft
