// The optimizer steps of ai.onnx.preview.training. Each takes a rate, a step count, and then lists of equal length:
// the tensors, their gradients, and one or two lists of running statistics.
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

struct Update {
  Value rate;
  Value count;
  Value x;
  Value gradient;  ///< With the gradient of the norm penalty added.
  Values statistics;
};

/// Applies `step` to each tensor. It gives the new tensor and its new statistics.
Values update_each(const OnnxNode& node, int statistic_count, Values (*step)(const OnnxNode&, const Update&)) {
  const int lists = 2 + statistic_count;
  const int tensors = (node.input_count() - 2) / lists;
  if (tensors < 1 || node.input_count() != 2 + tensors * lists) {
    node.fail({.cause = fmt::format("the inputs after the first two do not form {} lists of equal length", lists)});
  }
  Values outputs(static_cast<size_t>(tensors) * (lists - 1));
  for (int i = 0; i < tensors; ++i) {
    const Value x = float_input(node, 2 + i);
    Update update{.rate = cast(node.scalar_input(0), x.dtype()),
                  .count = cast(node.scalar_input(1), x.dtype()),
                  .x = x,
                  .gradient = node.input(2 + tensors + i) + x * node.real("norm_coefficient", 0)};
    for (int list = 2; list < lists; ++list) update.statistics.push_back(node.input(2 + list * tensors + i));
    const Values results = step(node, update);
    for (size_t list = 0; list < results.size(); ++list) outputs[list * tensors + i] = results[list];
  }
  return outputs;
}

Values adagrad_step(const OnnxNode& node, const Update& update) {
  const Value rate = update.rate / (update.count * node.real("decay_factor", 0) + 1.0);
  const Value squares = update.statistics[0] + update.gradient * update.gradient;
  return {update.x - rate * update.gradient / (sqrt(squares) + node.real("epsilon", 1e-6)), squares};
}

Values adam_step(const OnnxNode& node, const Update& update) {
  const double alpha = node.real("alpha", 0.9);
  const double beta = node.real("beta", 0.999);
  const Value mean = update.statistics[0] * alpha + update.gradient * (1 - alpha);
  const Value squares = update.statistics[1] * beta + update.gradient * update.gradient * (1 - beta);
  const Value correction = sqrt(1.0 - pow(beta, update.count)) / (1.0 - pow(alpha, update.count));
  const Value rate = update.rate * select(less(0.0, update.count), correction, 1.0);
  const Value x = update.x - rate * mean / (sqrt(squares) + node.real("epsilon", 1e-6));
  return {x * (1 - node.real("norm_coefficient_post", 0)), mean, squares};
}

Values momentum_step(const OnnxNode& node, const Update& update) {
  const double alpha = node.real("alpha");
  const Value push = select(less(0.0, update.count), update.gradient * node.real("beta"), update.gradient);
  const Value velocity = update.statistics[0] * alpha + push;
  const bool nesterov = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return {update.x - update.rate * (nesterov ? update.gradient + velocity * alpha : velocity), velocity};
}

Values import_adagrad(const OnnxNode& node) { return update_each(node, 1, adagrad_step); }
Values import_adam(const OnnxNode& node) { return update_each(node, 2, adam_step); }
Values import_momentum(const OnnxNode& node) { return update_each(node, 1, momentum_step); }

constexpr std::string_view kDomain = "ai.onnx.preview.training";

constexpr OnnxOperator kOperators[] = {
    {.name = "Adagrad", .lower = import_adagrad, .domain = kDomain},
    {.name = "Adam", .lower = import_adam, .domain = kDomain},
    {.name = "Momentum", .lower = import_momentum, .domain = kDomain},
};

}  // namespace

OperatorTable training_operators() { return kOperators; }

}  // namespace camshaft
