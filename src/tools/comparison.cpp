#include "tools/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtypes.h"
#include "engine/input_checker.h"
#include "engine/ports.h"
#include "onnx/import.h"

namespace camshaft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<PortValue> port_values(std::span<const IoValue> inputs) {
  std::vector<PortValue> values;
  for (const IoValue& input : inputs) values.push_back(to_port_value(input));
  return values;
}

}  // namespace

double default_tolerance(Precision precision) {
  if (precision == Precision::kBf16) return 8e-2;
  return precision == Precision::kFp32 ? 1e-4 : 1e-2;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return kInfinity;
  if (identical(actual, expected)) return 0;
  const auto is_numeric = [](DType dtype) { return dtype != DType::kString && !is_opaque(dtype); };
  if (!is_numeric(actual.dtype()) || !is_numeric(expected.dtype())) return kInfinity;

  const std::vector<double> got = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      norm += wanted[i] * wanted[i];
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return kInfinity;
    }
  }
  return std::sqrt(norm > 0 ? error / norm : error);
}

double relative_error(const IoValue& actual, const IoValue& expected) {
  if (actual.is_tensor() && expected.is_tensor()) return relative_error(actual.tensor(), expected.tensor());
  if (!actual.has_value() && !expected.has_value()) return 0;
  if (!actual.is_sequence() || !expected.is_sequence() || actual.sequence().size() != expected.sequence().size()) {
    return kInfinity;
  }
  double largest = 0;
  for (size_t i = 0; i < actual.sequence().size(); ++i) {
    largest = std::max(largest, relative_error(actual.sequence()[i], expected.sequence()[i]));
  }
  return largest;
}

int64_t count_non_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return 0;
  return std::ranges::count_if(to_doubles(tensor), [](double number) { return !std::isfinite(number); });
}

std::vector<IoValue> reference_outputs(const Model& model, std::span<const IoValue> inputs) {
  SymbolValues sizes;
  InputChecker(model.inputs, Device{}).check(inputs, sizes);
  std::vector<IoValue> outputs;
  for (PortValue& result : interpret_model(model, port_values(inputs))) {
    outputs.push_back(to_io_value(model.outputs[outputs.size()], std::move(result)));
  }
  return outputs;
}

}  // namespace camshaft
