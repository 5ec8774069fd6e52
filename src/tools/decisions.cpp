#include "tools/decisions.h"

#include <algorithm>
#include <cmath>

#include "engine/ports.h"
#include "ir/builder.h"
#include "ir/quantization.h"
#include "passes/exactness.h"
#include "passes/queries.h"
#include "reference/routines.h"
#include "reference/steered_interpreter.h"
#include "tools/comparison.h"
#include "tools/counterpart.h"

namespace camshaft {
namespace {

/// A loop or branch counts as one decision, on what is passed in.
bool decides(const Node& node) {
  if (node.op() == Op::kReduce) return combiner_of(node) == Combiner::kArgMin || combiner_of(node) == Combiner::kArgMax;
  const auto holds_decision = [](const std::unique_ptr<Graph>& region) {
    return std::ranges::any_of(region->ordered_nodes(), [](const Node* inner) { return decides(*inner); });
  };
  return node.op() == Op::kSort || node.op() == Op::kNms || compares_to_decide(node) ||
         std::ranges::any_of(node.regions(), holds_decision);
}

bool may_be_rounded(Value operand) {
  return is_float(operand.dtype()) && !is_constant(operand) && operand.op() != Op::kParameter;
}

/// A quantize ends in a conversion, and may have been moved before a pool or concat.
bool may_make_levels(const Node& node) {
  if (node.result_count() != 1 || !is_level_type(node.result().dtype()) || is_constant_expression(node.result()))
    return false;
  return node.result().is_map(ScalarFunction::kCast) || node.result().is_map(ScalarFunction::kSaturate) ||
         (node.op() != Op::kParameter && !is_elementwise(node.op()));
}

/// Float8 as float32, and integers as they are.
Tensor decoded(const Tensor& levels) {
  return levels.dtype() == kFloat8 ? reference::map(ScalarFunction::kDecode, {&levels, 1}, DType::kFloat32) : levels;
}

/// A back end may count signed levels from zero.
Tensor with_type_of(const Tensor& model, const Tensor& levels) {
  if (levels.dtype() == model.dtype()) return levels;
  std::vector<double> numbers = to_doubles(levels);
  for (double& number : numbers) number += model.dtype() == DType::kInt8 ? -128 : 128;
  return tensor_of_doubles(model.dtype(), levels.shape(), numbers);
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : tensor_of_doubles(dtype, tensor.shape(), to_doubles(tensor));
}

/// The relative error, without the fill of a mask, beside which any other number would seem near.
double error_without_fill(const Tensor& actual, const Tensor& expected) {
  std::vector<double> got = to_doubles(actual);
  std::vector<double> wanted = to_doubles(expected);
  const auto [lowest, highest] = std::ranges::minmax(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (got[i] == wanted[i] && (wanted[i] == lowest || wanted[i] == highest)) got[i] = wanted[i] = 0;
  }
  return relative_error(tensor_of_doubles(DType::kFloat64, expected.shape(), got),
                        tensor_of_doubles(DType::kFloat64, expected.shape(), wanted));
}

}  // namespace

Decisions::Decisions(const EngineRun& run, double tolerance) : tolerance_(tolerance) {
  std::vector<std::pair<std::string, Value>> wanted;
  Values values;
  Values bytes;
  for (const Node* node : run.program().graph().ordered_nodes()) {
    if (may_make_levels(*node)) bytes.push_back(node->result());
    if (!decides(*node)) continue;
    for (const Value operand : node->operands()) {
      if (!may_be_rounded(operand)) continue;
      if (std::ranges::count(values, operand) == 0) values.push_back(operand);
      for (const OriginRef& origin : node->origins()) wanted.emplace_back(origin->name, operand);
    }
  }
  values.insert(values.end(), bytes.begin(), bytes.end());
  if (values.empty()) return;
  const ValueMap<Tensor> tensors = run.read(values);
  for (const auto& [node, value] : wanted) operands_.emplace(node, tensors.at(value));
  for (const Value value : bytes) {
    for (const OriginRef& origin : value.node().origins()) levels_.emplace(origin->name, tensors.at(value));
  }
}

Tensor Decisions::engines_levels(const std::string& node, std::span<const Tensor> operands,
                                 const Tensor& levels) const {
  // Where each number lies among the levels, before it is rounded.
  std::vector<double> positions = to_doubles(operands[0]);
  const std::vector<double> scales = to_doubles(operands[1]);
  const std::vector<double> zero_points = to_doubles(decoded(operands[2]));
  const bool is_float8 = levels.dtype() == kFloat8;
  const double lowest = is_float8 ? -Float8::kLargest : levels.dtype() == DType::kInt8 ? -128 : 0;
  const double span = is_float8 ? 2 * Float8::kLargest : 255;
  for (size_t i = 0; i < positions.size(); ++i) {
    positions[i] = std::clamp(positions[i] / scales[i] + zero_points[i], lowest, lowest + span);
  }
  // The tolerance is taken of the whole range.
  const auto is_near = [&](double level, double position) {
    const double half_step = is_float8 ? std::max(std::abs(position) / 16, 0x1p-10) : 0.5;
    return !(std::abs(level - position) > half_step + span * tolerance_);
  };
  const auto [first, last] = levels_.equal_range(node);
  for (auto entry = first; entry != last; ++entry) {
    if ((entry->second.dtype() == kFloat8) != is_float8) continue;
    Counterpart counterpart(decoded(with_type_of(levels, entry->second)));
    counterpart.consider(decoded(levels));
    const std::optional<Tensor> arranged = counterpart.in_order_of_closest();
    if (!arranged || !std::ranges::equal(to_doubles(*arranged), positions, is_near)) continue;
    const Tensor found = arranged->reshaped(levels.shape());
    return is_float8 ? reference::map(ScalarFunction::kSaturate, {&found, 1}, kFloat8) : found;
  }
  return levels;
}

std::optional<Tensor> Decisions::engines_version(const std::string& node, const Tensor& operand) const {
  // Counts are exact, so their ties are the model's own, and the engine must see them too.
  if (std::ranges::all_of(to_doubles(operand), [](double number) { return number == std::floor(number); })) {
    return std::nullopt;
  }
  std::optional<Tensor> nearest;
  double least_error = tolerance_;
  const auto [first, last] = operands_.equal_range(node);
  for (auto entry = first; entry != last; ++entry) {
    Counterpart counterpart(entry->second);
    counterpart.consider(operand);
    const std::optional<Tensor> arranged = counterpart.in_order_of_closest();
    if (!arranged) continue;
    if (const double error = error_without_fill(*arranged, operand); error <= least_error) {
      nearest = arranged->reshaped(operand.shape());
      least_error = error;
    }
  }
  return nearest;
}

Tensors Decisions::evaluate(const Node& node, std::span<const Tensor> operands, Bindings& bindings) const {
  if (node.op() == Op::kQuantize && node.origin()) {
    return {engines_levels(node.origin()->name, operands, camshaft::evaluate(node, operands, bindings).front())};
  }
  if (!node.origin() || !operands_.contains(node.origin()->name) || !decides(node)) {
    return camshaft::evaluate(node, operands, bindings);
  }
  Tensors adopted(operands.begin(), operands.end());
  for (int i = 0; i < node.operand_count(); ++i) {
    if (!may_be_rounded(node.operand(i))) continue;
    // Rounding the engine's numbers to a half type of the model's would make ties that it did not have.
    const DType dtype = node.regions().empty() ? compute_type(operands[i].dtype()) : operands[i].dtype();
    if (const auto version = engines_version(node.origin()->name, operands[i])) adopted[i] = converted(*version, dtype);
  }
  Tensors results = camshaft::evaluate(node, adopted, bindings);
  if (node.op() == Op::kSort) results[0] = converted(results[0], node.result(0).dtype());
  return results;
}

std::vector<IoValue> Decisions::outputs_of(const Model& model, const InputSet& inputs) const {
  const Tensors results =
      interpret_steered(*model.graph, graph_arguments(model, inputs), std::bind_front(&Decisions::evaluate, this));
  std::vector<IoValue> outputs;
  std::span<const Tensor> unread = results;
  for (const Port& output : model.outputs) {
    outputs.push_back(to_io_value(output, output_value(output, unread.first(result_count_of(output)))));
    unread = unread.subspan(result_count_of(output));
  }
  return outputs;
}

}  // namespace camshaft
