#include "base/near_names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <utility>

#include "base/work.h"

namespace camshaft {
namespace {

constexpr size_t kMostNames = 5;
/// Comparing takes quadratic time. Exporters' names are paths, whose ends say the most.
constexpr size_t kMostCharacters = 128;

std::string lowercase_end(std::string_view name) {
  std::string text(name.substr(name.size() - std::min(name.size(), kMostCharacters)));
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

/// Levenshtein's.
size_t edit_distance(std::string_view a, std::string_view b) {
  count_work(std::ssize(a) * std::ssize(b));
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> near_names(std::string_view name, std::span<const std::string_view> candidates) {
  const std::string wanted = lowercase_end(name);
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string_view candidate : candidates) {
    const std::string text = lowercase_end(candidate);
    const size_t distance = edit_distance(wanted, text);
    const bool is_part = wanted.size() > 2 && text.find(wanted) != std::string::npos;
    if (is_part || distance <= (wanted.size() + 2) / 3) ranked.emplace_back(distance, candidate);
  }
  std::ranges::sort(ranked);
  std::vector<std::string_view> names;
  for (size_t i = 0; i < std::min(ranked.size(), kMostNames); ++i) names.push_back(ranked[i].second);
  return names;
}

}  // namespace camshaft
