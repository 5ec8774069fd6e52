#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/dtypes.h"
#include "reference/calls/builtin.h"
#include "reference/scalar_functions.h"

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

/// Whether the whole text is a T, which it then stores.
template <class T>
bool parse_as(std::string_view text, DType dtype, OutputElements target) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return false;
  convert_elements({dtype, &number}, target, 1);
  return true;
}

void parse(const std::string& given, OutputElements target) {
  const std::string_view text = trimmed(given);
  // Not every 64-bit integer is a double.
  if (is_integer(target.dtype) &&
      (parse_as<int64_t>(text, DType::kInt64, target) || parse_as<uint64_t>(text, DType::kUInt64, target))) {
    return;
  }
  if (parse_as<double>(text, DType::kFloat64, target)) return;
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
  auto* target = static_cast<char*>(result.data());
  for (const std::string& text : operands[0].elements<std::string>()) {
    parse(text, {dtype, target});
    target += size_of(dtype);
  }
  return {result};
}

}  // namespace camshaft::calls
