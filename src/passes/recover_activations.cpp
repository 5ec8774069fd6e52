#include <numbers>

#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/matcher.h"
#include "passes/passes.h"

namespace camshaft {
namespace {

using match::any_of;
using match::Pattern;

/// x * (1 + erf(x / sqrt(2))) / 2  ->  gelu(x)
Outcome recover_gelu(Rewriter& rewriter, Value root) {
  static const match::Any x;
  static const Pattern gelu = match::product(x, 0.5, match::erf(x * (1 / std::numbers::sqrt2)) + 1.0);
  const auto found = match::at(root, gelu);
  if (!found) return Outcome::no_match();
  return rewriter.replace(root, broadcast(map(ScalarFunction::kGelu, {found->value(x)}), root.dims()));
}

/// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2  ->  gelu_tanh(x)
Outcome recover_gelu_tanh(Rewriter& rewriter, Value root) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kBend = 0.044715;
  static const match::Any x;
  static const Pattern cubic = any_of({x * x * x * kBend, match::product(x, x, kBend) * x, match::pow(x, 3.0) * kBend});
  static const Pattern inner =
      any_of({(x + cubic) * kSlope, match::product(x, kSlope, match::product(x, x, kBend) + 1.0)});
  static const Pattern gelu = match::product(x, 0.5, match::tanh(inner) + 1.0);
  const auto found = match::at(root, gelu);
  if (!found) return Outcome::no_match();
  return rewriter.replace(root, broadcast(map(ScalarFunction::kGeluTanh, {found->value(x)}), root.dims()));
}

/// exp(x - max(x)) / sum(exp(x - max(x)))  ->  softmax(x), and its logarithm likewise.
Outcome recover_softmax(Rewriter& rewriter, Value root) {
  static const match::Any x;
  static const match::Reduce peak(Combiner::kMax, x);
  static const match::Reduce total(Combiner::kSum, match::exp(x - peak));
  static const Pattern logarithm = (x - peak) - match::log(total);
  static const Pattern either = any_of({match::exp(x - peak) / total, match::exp(x - peak) * (1.0 / total), logarithm});
  const auto found = match::at(root, either);
  if (!found || found->value(x).dims() != root.dims()) return Outcome::no_match();
  const Ints& axes = found->axes(total);
  if (axes.size() != 1 || found->axes(peak) != axes) return Outcome::declined("it is not along one axis");
  return rewriter.replace(root, (found->value(logarithm) ? log_softmax : softmax)(found->value(x), axes[0]));
}

}  // namespace

void recover_activations(Graph& graph) {
  apply_rules(graph, {{"gelu", recover_gelu}, {"gelu_tanh", recover_gelu_tanh}, {"softmax", recover_softmax}});
}

}  // namespace camshaft
