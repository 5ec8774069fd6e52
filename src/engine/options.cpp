#include <camshaft/options.h>

#include <array>

#include "base/choice.h"

namespace camshaft {
namespace {

constexpr std::array<std::string_view, 6> kPrecisionNames = {"fp32", "tf32", "fp16", "bf16", "int8", "fp8"};
constexpr std::array<std::string_view, 4> kWeightFormatNames = {"float", "int8", "int4", "fp8"};

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) { return parse_choice<Precision>(name, kPrecisionNames, "precision"); }

std::string_view name_of(WeightFormat format) { return kWeightFormatNames.at(static_cast<size_t>(format)); }

WeightFormat parse_weight_format(std::string_view name) {
  return parse_choice<WeightFormat>(name, kWeightFormatNames, "format for weights");
}

}  // namespace camshaft
