#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace camshaft::cli {

/// Gives each long formula in a shape a short name, such as $1, so that equal sizes still look equal.
class ShortShapes {
 public:
  /// For text such as "f32[n, FORMULA], i64[]".
  std::string shorten(std::string_view types);
  /// A line for each name that has been given, with the start of its formula.
  std::string legend() const;

 private:
  std::string shorten_extent(std::string_view extent);

  std::vector<std::string> formulas_;
};

}  // namespace camshaft::cli
