#include "short_shapes.h"

#include <fmt/format.h>

#include <algorithm>

namespace camshaft::cli {
namespace {

constexpr size_t kLongestExtent = 40;
constexpr size_t kLongestInLegend = 110;

/// The position of the comma or bracket that ends the extent at the start of `text`.
size_t end_of_extent(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && (text[i] == ',' || text[i] == ']')) return i;
    if (text[i] == '(' || text[i] == '[') ++depth;
    if (text[i] == ')' || text[i] == ']') --depth;
  }
  return text.size();
}

}  // namespace

std::string ShortShapes::shorten(std::string_view types) {
  std::string text;
  bool is_in_shape = false;
  while (!types.empty()) {
    const char letter = types.front();
    text += letter;
    types.remove_prefix(1);
    if (letter == '[' || letter == ']') is_in_shape = letter == '[';
    if (!is_in_shape || letter == ',') continue;
    const size_t end = end_of_extent(types);
    text += shorten_extent(types.substr(0, end));
    types.remove_prefix(end);
  }
  return text;
}

std::string ShortShapes::shorten_extent(std::string_view extent) {
  const bool is_formula = extent.find(' ') != std::string_view::npos;
  if (!is_formula || extent.size() <= kLongestExtent) return std::string(extent);
  const size_t position = std::ranges::find(formulas_, extent) - formulas_.begin();
  if (position == formulas_.size()) formulas_.emplace_back(extent);
  return fmt::format("${}", position + 1);
}

std::string ShortShapes::legend() const {
  std::string text;
  for (size_t i = 0; i < formulas_.size(); ++i) {
    const std::string_view formula = formulas_[i];
    const bool is_cut = formula.size() > kLongestInLegend;
    text +=
        fmt::format("${} = {}{}\n", i + 1, is_cut ? formula.substr(0, formula.rfind(' ', kLongestInLegend)) : formula,
                    is_cut ? " ..." : "");
  }
  return text;
}

}  // namespace camshaft::cli
