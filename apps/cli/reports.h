// What several commands print, as text and as JSON.
#pragma once

#include <camshaft/engine.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace camshaft::cli {

using Json = nlohmann::ordered_json;

/// Such as "3.2 MiB".
std::string describe_bytes(double bytes);
/// Such as "/conv1/Conv, /relu/Relu and 3 more".
std::string describe_nodes(const StepReport& step);
void print_ports(const Engine& engine);

/// The fields that begin every JSON report.
Json json_of(const Engine& engine, const std::string& path);
Json json_of(const StepReport& step);

/// A --json option's value that sends the report to stdout, in place of the text.
inline constexpr std::string_view kStandardOutput = "-";
void write_json(const std::string& path, const Json& report);

}  // namespace camshaft::cli
