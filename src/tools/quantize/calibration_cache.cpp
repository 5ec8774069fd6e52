#include "tools/quantize/calibration_cache.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <sstream>

namespace camshaft {
namespace {

constexpr std::string_view kHeader = "TRT-101600-EntropyCalibration2\n";
constexpr float kLargestLevel = 127;

std::string line_of(std::string_view name, std::string_view suffix, float number) {
  return fmt::format("{}{}: {:x}\n", name, suffix, std::bit_cast<uint32_t>(number));
}

[[noreturn]] void refuse(std::string_view fault) {
  throw Error(fmt::format("the calibration cache {}", fault), "delete it, and calibrate again");
}

std::pair<std::string, float> parse_line(const std::string& line) {
  const size_t colon = line.rfind(": ");
  const char* const end = line.data() + line.size();
  uint32_t bits = 0;
  const auto [stop, error] = std::from_chars(colon == std::string::npos ? end : &line[colon + 2], end, bits, 16);
  if (error != std::errc() || stop != end || !std::isfinite(std::bit_cast<float>(bits))) {
    refuse(fmt::format("has the line {:?}, which is not a name and a scale", line.substr(0, 100)));
  }
  return {line.substr(0, colon), std::bit_cast<float>(bits)};
}

/// The largest magnitude before smoothing, or a bound on it.
float magnitude_of(const ActivationRange& range) {
  return std::max(-range.low, range.high) / (range.smoothing.empty() ? 1 : std::ranges::min(range.smoothing));
}

}  // namespace

CalibrationCache parse_calibration_cache(std::string_view text) {
  if (!text.empty() && !text.starts_with("TRT-")) refuse("does not begin with \"TRT-\"");
  CalibrationCache cache;
  std::istringstream lines{std::string(text)};
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line)) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    const auto [name, number] = parse_line(line);
    const std::string stem = name.substr(0, name.rfind('@'));
    if (name.ends_with("@float")) {
      cache.wide_layers.insert(stem);
    } else if (name.ends_with("@low") && number <= 0) {
      cache.ranges[stem].low = number;
    } else if (number < 0 || (number == 0 && name.ends_with("@smoothing"))) {
      refuse(fmt::format("gives {:?} a scale of {}", name, number));
    } else if (name.ends_with("@high")) {
      cache.ranges[stem].high = number;
    } else if (name.ends_with("@smoothing")) {
      cache.ranges[stem].smoothing.push_back(number);
    } else {
      cache.ranges[name] = {.low = -number * (kLargestLevel + 1), .high = number * kLargestLevel};
    }
  }
  return cache;
}

std::string calibration_cache_of(std::span<const WeightedLayer> layers, const ActivationRanges& ranges) {
  std::string text(kHeader);
  for (const auto& [name, range] : ranges) {
    text += line_of(name, "", magnitude_of(range) / kLargestLevel);
    text += line_of(name, "@low", range.low) + line_of(name, "@high", range.high);
    for (const float factor : range.smoothing) text += line_of(name, "@smoothing", factor);
  }
  for (const WeightedLayer& layer : layers) {
    if (!layer.is_chosen()) text += line_of(layer.report.name, "@float", 1);
  }
  return text;
}

std::string calibration_cache_of(const std::map<std::string, float>& magnitudes) {
  std::string text(kHeader);
  for (const auto& [name, magnitude] : magnitudes) text += line_of(name, "", magnitude / kLargestLevel);
  return text;
}

}  // namespace camshaft
