#include "calibration_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/ports.h"
#include "protected_files.h"
#include "tools/input_files.h"

namespace camshaft::cli {

void CalibrationSource::declare(Options& options) {
  one_.declare(options);
  options.insert(
      options.end(),
      {{"--samples", &folder_, "FOLDER", "Sample inputs: in it, each .npz or .npy file or folder of inputs is one"},
       {"--max-error", &max_error_, "X", "With sample inputs, the relative L2 error that the precision may cause"},
       {"--ranges", &ranges_, "best|minmax|percentile|entropy",
        "How int8 and fp8 choose the range of each activation"}});
}

std::vector<std::string> CalibrationSource::list_samples() const {
  return folder_.empty() ? std::vector<std::string>() : as_usage([&] { return camshaft::list_samples(folder_); });
}

void CalibrationSource::protect_files() const {
  one_.protect_files();
  for (const std::string& path : list_samples()) protect_file(path, "a sample");
}

Calibration CalibrationSource::calibration(const ModelSource& model) const {
  if (!has_samples() && (max_error_ != 0 || !ranges_.empty())) {
    throw UsageError(fmt::format("{} needs sample inputs", max_error_ != 0 ? "--max-error" : "--ranges"),
                     "give them with --samples, --inputs or --input");
  }
  if (!has_samples()) return {};
  const std::vector<std::string> paths = list_samples();
  const auto read = [this, paths, specs = specs_of(model.import().inputs)](size_t sample) {
    if (sample == paths.size()) return one_.read_files(specs);
    return read_sample(paths[sample], specs, [](const std::string& path) { protect_file(path, "a sample"); });
  };
  return {.sample_count = paths.size() + (one_.names_files() ? 1 : 0),
          .read_sample = read,
          .ranges = ranges_.empty() ? RangeMethod::kBest : as_usage([&] { return parse_range_method(ranges_); }),
          .max_error = max_error_};
}

void print_report(const QuantizationReport& report) {
  size_t quantized = 0;
  for (const auto& [name, op_type, reason] : report.layers) {
    if (reason.empty()) {
      ++quantized;
    } else {
      fmt::print("float   {} ({}): {}\n", name, op_type, reason);
    }
  }
  fmt::print("layers  {} of {} quantized\n", quantized, report.layers.size());
  if (report.error && report.ranges) {
    fmt::print("error   {:.2g} on the sample inputs, with {} ranges\n", *report.error, name_of(*report.ranges));
  }
}

Json json_of(const QuantizationReport& report) {
  Json json{{"quantized", Json::array()}, {"kept_wide", Json::array()}};
  for (const auto& [name, op_type, reason] : report.layers) {
    Json layer{{"name", name}, {"op_type", op_type}};
    if (!reason.empty()) layer["reason"] = reason;
    json[reason.empty() ? "quantized" : "kept_wide"].push_back(layer);
  }
  if (report.error) json["error"] = *report.error;
  if (report.ranges) json["ranges"] = name_of(*report.ranges);
  return json;
}

}  // namespace camshaft::cli
