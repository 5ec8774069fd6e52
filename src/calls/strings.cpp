#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <clocale>
#include <cwctype>
#include <unordered_set>

#include "base/check.h"
#include "calls/builtin.h"

namespace camshaft::calls {
namespace {

using Strings = std::vector<std::string>;
using Pieces = std::vector<std::string_view>;

/// Makes this thread's multibyte strings UTF-8 while it lives, without touching the process's locale.
class Utf8Scope {
 public:
  Utf8Scope() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (utf8 == nullptr) throw Error("the C.UTF-8 locale is missing", "install the system's locale data");
    outer_ = uselocale(utf8);
  }
  Utf8Scope(const Utf8Scope&) = delete;
  Utf8Scope& operator=(const Utf8Scope&) = delete;
  ~Utf8Scope() { uselocale(outer_); }

 private:
  locale_t outer_;
};

std::string with_case(std::string_view text, bool upper) {
  const Utf8Scope utf8;
  std::string changed;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (length > text.size()) throw Error("a string is not valid UTF-8", "encode the strings as UTF-8");
    text.remove_prefix(std::max<size_t>(length, 1));
    std::array<char, MB_LEN_MAX> bytes{};
    const auto mapped = static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    const size_t written = std::wcrtomb(bytes.data(), mapped, &state);
    if (written <= bytes.size()) changed.append(bytes.data(), written);
  }
  return changed;
}

/// These two append to `pieces`. A negative `most_splits` is no limit.
void split_at(std::string_view text, std::string_view delimiter, int64_t most_splits, Pieces& pieces) {
  const int64_t earlier = std::ssize(pieces);
  for (size_t end = text.find(delimiter); end != text.npos && std::ssize(pieces) - earlier != most_splits;
       end = text.find(delimiter)) {
    pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  pieces.emplace_back(text);
}

void split_at_blanks(std::string_view text, int64_t most_splits, Pieces& pieces) {
  const auto is_blank = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
  const int64_t earlier = std::ssize(pieces);
  for (auto start = std::ranges::find_if_not(text, is_blank); start != text.end();) {
    const auto end =
        std::ssize(pieces) - earlier == most_splits ? text.end() : std::find_if(start, text.end(), is_blank);
    pieces.emplace_back(start, end);
    start = std::find_if_not(end, text.end(), is_blank);
  }
}

}  // namespace

Results join_strings(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 2, DType::kString);
  check(operands[0].shape() == operands[1].shape(), "strings are joined in pairs");
  const Tensor result = copy_of(operands[0]);
  for (int64_t i = 0; i < result.element_count(); ++i) {
    result.elements<std::string>()[i] += operands[1].elements<std::string>()[i];
  }
  return {result};
}

Results match_regex(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 1, DType::kString);
  const RE2 pattern(attributes.text("pattern"), RE2::Quiet);
  if (!pattern.ok())
    throw Error(fmt::format("the pattern is invalid: {}", pattern.error()), "write it in RE2's syntax");
  const Tensor result(DType::kBool, operands[0].shape());
  std::ranges::transform(operands[0].elements<std::string>(), result.elements<bool>().begin(),
                         [&](const std::string& text) { return RE2::FullMatch(text, pattern); });
  return {result};
}

Results normalize_strings(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 2, DType::kString);
  const auto comparable = [&](const std::string& word) {
    return attributes.flag("case_sensitive") ? word : with_case(word, false);
  };
  std::unordered_set<std::string> stop_words;
  for (const std::string& word : operands[1].elements<std::string>()) stop_words.insert(comparable(word));

  const std::string& wanted_case = attributes.text("case");
  Strings words;
  for (const std::string& word : operands[0].elements<std::string>()) {
    if (!stop_words.empty() && stop_words.contains(comparable(word))) continue;
    words.push_back(wanted_case == "keep" ? word : with_case(word, wanted_case == "upper"));
  }
  const Tensor result(DType::kString, {std::max<int64_t>(1, std::ssize(words))});
  std::ranges::move(words, result.elements<std::string>().begin());
  return {result};
}

Results split_strings(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 1, DType::kString);
  const std::string& delimiter = attributes.text("delimiter");
  const int64_t most_splits = attributes.integer("most_splits");
  Shape shape = operands[0].shape();
  const Tensor counts(DType::kInt64, shape);
  auto count = counts.elements<int64_t>().begin();
  Pieces all;
  int64_t width = 0;
  for (const std::string& text : operands[0].elements<std::string>()) {
    const int64_t earlier = std::ssize(all);
    delimiter.empty() ? split_at_blanks(text, most_splits, all) : split_at(text, delimiter, most_splits, all);
    width = std::max(width, *count++ = std::ssize(all) - earlier);
  }

  shape.push_back(width);
  const Tensor pieces(DType::kString, shape);
  auto row = pieces.elements<std::string>().begin();
  auto piece = all.begin();
  for (const int64_t own : counts.elements<int64_t>()) {
    for (int64_t i = 0; i < own; ++i) row[i].append(*piece++);
    row += width;
  }
  return {pieces, counts};
}

}  // namespace camshaft::calls
