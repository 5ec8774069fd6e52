// The parts that the JSON reports share.
#pragma once

#include <camshaft/engine.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace camshaft {

using Json = nlohmann::ordered_json;

/// The fields that begin every JSON report.
Json json_of(const Engine& engine, const std::string& path);
Json json_of(const StepReport& step);
Json json_of_nodes(const std::vector<StepReport::OnnxNode>& nodes);

}  // namespace camshaft
