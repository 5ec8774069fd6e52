#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "reference/interpreter.h"

namespace camshaft {
namespace {

/// A result of up to this many elements is worth storing, whatever it was made from.
constexpr int64_t kSmallElements = int64_t{1} << 16;
/// Up to this many, a result may be several times its sources, as weights are when their channels are padded.
constexpr int64_t kMediumElements = int64_t{1} << 22;
/// Quantized data of more elements than this stays quantized, so that even a small layer keeps its integer kernel.
constexpr int64_t kQuantizedElements = 255;
/// The interpreter's products are slow, so larger ones are left to the device.
constexpr double kMaxMultiplications = 0x1p31;
/// How many unfolded nodes, such as broadcasts and iotas, may lie between a node and its constants.
constexpr int kMaxUnfoldedNodes = 32;

/// The constants that a value is computed from.
struct Sources {
  int64_t elements = 0;       ///< In the largest, where the parts of a concat count as one.
  int64_t peak_elements = 0;  ///< In the largest value on the way.
  bool is_quantized = false;  ///< The largest has one-byte elements.
};

std::optional<int64_t> fixed_element_count(Value value) {
  const auto is_fixed = [](const Dim& dim) { return dim.is_constant(); };
  return std::ranges::all_of(value.dims(), is_fixed) ? value.element_count().constant() : std::nullopt;
}

bool is_affordable(Value value, int64_t elements) {
  if (!value.node().regions().empty()) return false;
  if (!is_product(value)) return true;
  const Value weights = value.operand(1);
  const int64_t weight_count = fixed_element_count(weights).value_or(0);
  if (weight_count == 0) return true;
  const int64_t depth = is_matrix_product(value.op()) ? weights.dim(-1).value() : weight_count / weights.dim(0).value();
  return static_cast<double>(elements) * static_cast<double>(depth) <= kMaxMultiplications;
}

/// Nothing if the value is not known at build time. Each operand of the node being folded gets a budget of its own.
std::optional<Sources> sources_of(Value value, int* budget = nullptr) {
  if (value.op() == Op::kParameter || value.op() == Op::kRandomKey || value.op() == Op::kCall) return std::nullopt;
  const std::optional<int64_t> count = fixed_element_count(value);
  if (!count) return std::nullopt;
  if (value.op() == Op::kConstant) {
    return Sources{*count, *count, size_of(value.dtype()) == 1 && value.dtype() != DType::kBool};
  }
  if (budget != nullptr && --*budget < 0) return std::nullopt;

  Sources all{.peak_elements = *count};
  for (const Value operand : value.node().operands()) {
    int own_budget = kMaxUnfoldedNodes;
    const std::optional<Sources> some = sources_of(operand, budget != nullptr ? budget : &own_budget);
    if (!some) return std::nullopt;
    if (some->elements > all.elements) all.is_quantized = some->is_quantized;
    all.elements = value.op() == Op::kConcat ? all.elements + some->elements : std::max(all.elements, some->elements);
    all.peak_elements = std::max(all.peak_elements, some->peak_elements);
  }
  return is_affordable(value, *count) && symbols_used_by(value.node()).empty() ? std::optional(all) : std::nullopt;
}

bool is_worth_storing(Value value, const Sources& sources) {
  const int64_t count = value.element_count().value();
  if (sources.is_quantized && size_of(value.dtype()) > 1 && count > kQuantizedElements) return false;
  const int64_t limit =
      std::max({kSmallElements, std::min(8 * sources.elements, kMediumElements), sources.elements * 9 / 8});
  return count <= limit && sources.peak_elements <= std::max(limit, kMediumElements);
}

Outcome fold(Rewriter& rewriter, Value root) {
  if (root.op() == Op::kConstant || root.op() == Op::kBroadcast) return Outcome::no_match();
  const std::optional<Sources> sources = sources_of(root);
  if (!sources) return Outcome::no_match();
  if (!is_worth_storing(root, *sources)) return Outcome::declined("the result is much larger than its sources");
  ConstantEvaluator evaluator;
  // Operands first: left to find them itself, the evaluator scans a long concat once for each part.
  for (const Value operand : root.node().operands()) evaluator.try_evaluate(operand);
  std::optional<Tensor> folded = evaluator.try_evaluate(root);
  if (!folded) return Outcome::declined("it fails, which is an error only if it runs");
  return rewriter.replace(root, constant(rewriter.graph(), std::move(*folded)));
}

}  // namespace

Rule fold_constants() { return {"fold_constants", fold}; }

}  // namespace camshaft
