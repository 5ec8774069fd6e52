#include <camshaft/error.h>
#include <camshaft/options.h>
#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace camshaft {
namespace {

constexpr std::array<std::string_view, 4> kPrecisionNames = {"fp32", "tf32", "fp16", "bf16"};

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  for (size_t i = 0; i < kPrecisionNames.size(); ++i) {
    if (kPrecisionNames[i] == name) return static_cast<Precision>(i);
  }
  throw Error(fmt::format("\"{}\" is not a precision", name), fmt::format("choose one of {}", join(kPrecisionNames)));
}

}  // namespace camshaft
