#include "onnx/operators/named_activation.h"

#include <cctype>

#include "base/text.h"

namespace camshaft {
namespace {

constexpr NamedActivation kActivations[] = {
    {"Affine", 2, 1, 0, [](Value x, double alpha, double beta) { return x * alpha + beta; }},
    {"Clip", 2, 0, 0, [](Value x, double low, double high) { return clamp(x, low, high); }},
    {"Elu", 1, 1, 0, [](Value x, double alpha, double) { return select(less(x, 0.0), expm1(x) * alpha, x); }},
    {"HardSigmoid", 2, 0.2, 0.5, [](Value x, double alpha, double beta) { return clamp(x * alpha + beta, 0.0, 1.0); }},
    {"LeakyRelu", 1, 0.01, 0, [](Value x, double alpha, double) { return select(less(x, 0.0), x * alpha, x); }},
    {"Relu", 0, 0, 0, [](Value x, double, double) { return max(x, 0.0); }},
    {"ScaledTanh", 2, 1, 1, [](Value x, double alpha, double beta) { return tanh(x * beta) * alpha; }},
    {"Selu", 2, 1.6732632423543772, 1.0507009873554805,
     [](Value x, double alpha, double gamma) { return select(less(x, 0.0), expm1(x) * alpha, x) * gamma; }},
    {"Sigmoid", 0, 0, 0, [](Value x, double, double) { return sigmoid(x); }},
    // exp(x) overflows long before the result does, so only non-positive values are exponentiated.
    {"Softplus", 0, 0, 0, [](Value x, double, double) { return max(x, 0.0) + log1p(exp(-abs(x))); }},
    {"Softsign", 0, 0, 0, [](Value x, double, double) { return x / (abs(x) + 1.0); }},
    {"Tanh", 0, 0, 0, [](Value x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", 1, 1, 0, [](Value x, double alpha, double) { return select(less(alpha, x), x, 0.0); }},
};

}  // namespace

NamedActivation activation_named(const OnnxNode& node, std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const NamedActivation& activation : kActivations) {
    if (std::ranges::equal(activation.name, name, same_letter)) return activation;
  }
  const std::string names = join(kActivations, ", ", [](const NamedActivation& known) { return known.name; });
  node.fail({.cause = fmt::format("there is no activation named \"{}\"", name), .remedy = "use one of " + names});
}

}  // namespace camshaft
