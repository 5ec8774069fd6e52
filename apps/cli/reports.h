// What several commands print, as text and as JSON.
#pragma once

#include <camshaft/engine.h>

#include <string>

#include "short_shapes.h"
#include "tools/json_reports.h"

namespace camshaft::cli {

using camshaft::json_of;

/// Such as "3.2 MiB".
std::string describe_bytes(double bytes);
/// Such as "/conv1/Conv, /relu/Relu and 3 more".
std::string describe_nodes(const StepReport& step);
void print_ports(const Engine& engine, ShortShapes& shapes);

/// A --json option's value that sends the report to stdout, in place of the text.
inline constexpr std::string_view kStandardOutput = "-";
/// As check_output_path(), for a --json option that may not have been given.
void check_json_path(const std::string& path);
void write_json(const std::string& path, const Json& report);

}  // namespace camshaft::cli
