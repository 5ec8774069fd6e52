#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft::cli::trtexec {

/// The flags of trtexec 7 to 11, all together.
class Flags {
 public:
  /// Fails on a flag that is unknown or refused, warns of those that change nothing here though they would change
  /// TensorRT's results, and gives the mere hints one note.
  explicit Flags(std::span<const std::string> arguments);

  /// Each takes the name without its dashes. The last use of a flag wins.
  bool has(std::string_view name) const;
  std::string text(std::string_view name) const;
  /// For a flag that may come without a value.
  std::string optional_text(std::string_view name) const;
  double number(std::string_view name, double otherwise, double lowest = 0) const;
  /// Every flag with its value, in order.
  const std::vector<std::pair<std::string, std::string>>& all() const { return flags_; }

 private:
  std::vector<std::pair<std::string, std::string>> flags_;
};

std::string usage();

std::vector<std::string_view> split(std::string_view text, char separator);
double parse_number(std::string_view text, std::string_view flag, double lowest, double highest);

/// Reads "name:value,'quoted:name':value". An unquoted item splits at its last colon.
std::vector<std::pair<std::string, std::string>> parse_named_list(std::string_view text);
/// Whether `name` matches `pattern`, which may hold one '*'.
bool matches(std::string_view pattern, std::string_view name);

}  // namespace camshaft::cli::trtexec
