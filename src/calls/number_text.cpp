#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/cast_number.h"
#include "base/dtypes.h"
#include "calls/builtin.h"

namespace camshaft::calls {
namespace {

template <class T>
std::string text_of(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number > 0 ? "INF" : "-INF";
  }
  return fmt::format("{}", +number);
}

/// Without the blanks and the plus sign, which from_chars does not take.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kBlanks) + 1));
  if (text.starts_with('+')) text.remove_prefix(1);
  return text;
}

/// Nothing unless the whole text is a T.
template <class T>
std::optional<T> parse_as(std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

template <class T>
T parse(const std::string& given, DType dtype) {
  const std::string_view text = trimmed(given);
  // Not every 64-bit integer is a double.
  if (is_integer(dtype)) {
    if (const auto number = parse_as<int64_t>(text)) return cast_number<T>(*number);
    if (const auto number = parse_as<uint64_t>(text)) return cast_number<T>(*number);
  }
  if (const auto number = parse_as<double>(text)) return cast_number<T>(*number);
  throw Error(fmt::format("{:?} is not a number that float64 can hold", given), "give decimal numbers, INF or NaN");
}

}  // namespace

Results format_numbers(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 1);
  const Tensor& x = operands[0];
  const Tensor result(DType::kString, x.shape());
  visit_arithmetic(x.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < x.element_count(); ++i) {
      result.elements<std::string>()[i] = text_of(static_cast<ComputeType<T>>(x.elements<T>()[i]));
    }
  });
  return {result};
}

Results parse_numbers(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 1, DType::kString);
  const DType dtype = dtype_numbered(attributes.integer("dtype")).value_or(DType::kString);
  const Tensor result(dtype, operands[0].shape());
  visit_arithmetic(dtype, [&]<class T>(T) {
    std::ranges::transform(operands[0].elements<std::string>(), result.elements<T>().begin(),
                           [&](const std::string& text) { return parse<T>(text, dtype); });
  });
  return {result};
}

}  // namespace camshaft::calls
