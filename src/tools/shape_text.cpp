#include "tools/shape_text.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace camshaft {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kPadding = " ()[]";
  text.remove_prefix(std::min(text.find_first_not_of(kPadding), text.size()));
  return text.substr(0, text.find_last_not_of(kPadding) + 1);
}

}  // namespace

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (std::string_view rest = trim(text); !rest.empty();) {
    const size_t separator = std::min(rest.find_first_of("xX,"), rest.size());
    const std::string_view number = trim(rest.substr(0, separator));
    const auto [end, error] = std::from_chars(number.begin(), number.end(), shape.emplace_back());
    if (error != std::errc() || end != number.end() || shape.back() < 0) {
      throw Error(fmt::format("\"{}\" is not a shape", text), "write sizes of 0 or more, as in 1x3x224x224");
    }
    rest.remove_prefix(std::min(separator + 1, rest.size()));
  }
  return shape;
}

std::vector<ShapeHint> parse_shape_hints(std::span<const std::string> options) {
  std::vector<ShapeHint> hints;
  for (const std::string& option : options) {
    const size_t equals = option.rfind('=');
    if (equals == std::string::npos) {
      throw Error(fmt::format("the shape \"{}\" names no input", option), "write NAME=SHAPE, as in image=1x3x224x224");
    }
    const std::string name = option.substr(0, equals);
    if (hints.empty() || hints.back().contains(name)) hints.emplace_back();
    hints.back()[name] = parse_shape(std::string_view(option).substr(equals + 1));
  }
  return hints;
}

}  // namespace camshaft
