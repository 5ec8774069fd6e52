// RNN, GRU and LSTM: one loop for each direction. The input's product with W is taken for all steps beforehand.
#include "onnx/operators/counted_loop.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/named_activation.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

enum InputPosition : uint8_t { kX, kW, kR, kBias, kLengths, kFirstState, kPeepholes = 7 };

/// One time step, inside the loop.
struct Step {
  const OnnxNode& node;
  Dim hidden;
  std::span<const NamedActivation> activations;
  Value projected;  ///< x W^T + Wb, [batch, gates * hidden].
  Value weights;    ///< R, [gates * hidden, hidden].
  Value bias;       ///< Rb, or null.
  Value peepholes;  ///< Or null.
  Values state;     ///< h, and an LSTM's c.

  /// The columns of `count` gates, from gate `first` on.
  Value gates(Value all, int first, int count = 1) const { return slice_axis(all, -1, hidden * first, hidden * count); }
  /// h R^T + Rb for those gates.
  Value recur(Value h, int first, int count) const {
    const Value product = matmul_transposed(h, slice_axis(weights, 0, hidden * first, hidden * count));
    return bias ? product + gates(bias, first, count) : product;
  }
  Value activate(int activation, Value x) const {
    if (node.has_attribute("clip")) x = clamp(x, -node.real("clip"), node.real("clip"));
    return activations[activation](x);
  }
};

Values rnn_step(const Step& step) { return {step.activate(0, step.projected + step.recur(step.state[0], 0, 1))}; }

Values gru_step(const Step& step) {
  const Value h = step.state[0];
  const bool reset_last = step.node.flag("linear_before_reset");
  const Value recurrent = step.recur(h, 0, reset_last ? 3 : 2);
  const Value update = step.activate(0, step.gates(step.projected, 0) + step.gates(recurrent, 0));
  const Value reset = step.activate(0, step.gates(step.projected, 1) + step.gates(recurrent, 1));
  const Value memory = reset_last ? reset * step.gates(recurrent, 2) : step.recur(reset * h, 2, 1);
  const Value candidate = step.activate(1, step.gates(step.projected, 2) + memory);
  return {(1.0 - update) * candidate + update * h};
}

Values lstm_step(const Step& step) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Value sums = step.projected + step.recur(step.state[0], 0, 4);
  const auto gate = [&](Gate which, Value cell) {
    const Value sum = step.gates(sums, which);
    return step.activate(0, step.peepholes ? sum + step.gates(step.peepholes, which) * cell : sum);
  };
  const Value input = gate(kInput, step.state[1]);
  const Value forget = step.node.flag("input_forget") ? 1.0 - input : gate(kForget, step.state[1]);
  const Value cell = forget * step.state[1] + input * step.activate(1, step.gates(sums, kCandidate));
  return {gate(kOutput, cell) * step.activations[2](cell), cell};
}

struct Cell {
  int gate_count;
  int state_count;
  std::vector<std::string> default_activations;
  Values (*step)(const Step&);
};

/// The activations of every direction. Each takes the next alpha and beta, if it has such parameters.
std::vector<NamedActivation> read_activations(const OnnxNode& node, const Cell& cell, int directions) {
  const size_t per_direction = cell.default_activations.size();
  const std::vector<std::string> names = node.texts("activations", cell.default_activations);
  if (names.empty() || names.size() % per_direction != 0) {
    node.fail(
        {.cause = fmt::format("it lists {} activations, but each direction takes {}", names.size(), per_direction)});
  }
  const std::vector<double> alphas = node.reals("activation_alpha", {});
  const std::vector<double> betas = node.reals("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<NamedActivation> activations;
  for (size_t i = 0; i < per_direction * directions; ++i) {
    if (i >= names.size()) {
      activations.push_back(activations[i - names.size()]);
      continue;
    }
    NamedActivation& activation = activations.emplace_back(activation_named(node, names[i]));
    if (activation.parameter_count > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameter_count > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

class RecurrentLayer {
 public:
  RecurrentLayer(const OnnxNode& node, Cell cell)
      : node_(node),
        cell_(std::move(cell)),
        batch_first_(node.flag("layout")),
        directions_(node.choice<int>("direction", {{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}})),
        x_(time_first(widened(node.input_of_rank(kX, 3)))),
        hidden_(node.has_attribute("hidden_size") ? node.positive_integer("hidden_size") : node.input_dims<3>(kR)[2]),
        activations_(read_activations(node, cell_, directions_)) {
    float_input(node, kX);
  }

  Values lower() const {
    std::vector<Values> by_result(1 + cell_.state_count);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values results = run(direction);
      for (size_t i = 0; i < results.size(); ++i) by_result[i].push_back(results[i]);
    }
    Values outputs{batch_first_ ? transpose(stack(by_result[0], 1), {2, 0, 1, 3}) : stack(by_result[0], 1)};
    for (int i = 1; i <= cell_.state_count; ++i) outputs.push_back(stack(by_result[i], batch_first_ ? 1 : 0));
    for (Value& output : outputs) output = stored_like(output, node_.input(kX));
    return outputs;
  }

 private:
  Value time_first(Value x) const { return batch_first_ ? transpose(x, {1, 0, 2}) : x; }
  Dim steps() const { return x_.dim(0); }
  Dim batch() const { return x_.dim(1); }
  Dim gate_columns() const { return hidden_ * cell_.gate_count; }

  /// One direction's part of an input whose first axis counts the directions.
  Value part(int position, int direction, Dims dims) const {
    dims.insert(dims.begin(), directions_);
    return widened(pick(input_with_dims(node_, position, dims), 0, direction));
  }
  Value bias(int direction, int half) const {
    return slice_axis(part(kBias, direction, {gate_columns() * 2}), 0, gate_columns() * half, gate_columns());
  }

  Values initial_state(int direction) const {
    Values state;
    for (int position = kFirstState; position < kFirstState + cell_.state_count; ++position) {
      if (!node_.has_input(position)) {
        state.push_back(full(node_.graph(), {x_.dtype(), {batch(), hidden_}}, 0));
      } else if (batch_first_) {
        state.push_back(widened(pick(input_with_dims(node_, position, {batch(), directions_, hidden_}), 1, direction)));
      } else {
        state.push_back(part(position, direction, {batch(), hidden_}));
      }
    }
    return state;
  }

  Step step_at(CountedLoop& loop, Value time, int direction) const {
    Value projected = matmul_transposed(x_, part(kW, direction, {gate_columns(), x_.dim(2)}));
    if (node_.has_input(kBias)) projected = projected + bias(direction, 0);
    // The body must be valid even if it never runs.
    if (steps() == 0) projected = resize_axis(projected, 0, 1, 0.0);
    const size_t per_direction = cell_.default_activations.size();
    Step step{.node = node_,
              .hidden = hidden_,
              .activations = std::span(activations_).subspan(direction * per_direction, per_direction),
              .projected = gather(loop.capture(projected), 0, {time}),
              .weights = loop.capture(part(kR, direction, {gate_columns(), hidden_}))};
    if (node_.has_input(kBias)) step.bias = loop.capture(bias(direction, 1));
    if (node_.has_input(kPeepholes)) step.peepholes = loop.capture(part(kPeepholes, direction, {hidden_ * 3}));
    for (int i = 0; i < cell_.state_count; ++i) step.state.push_back(loop.state(i));
    return step;
  }

  /// Every step's h, then the final state.
  Values run(int direction) const {
    const bool reverse = direction == 1 || node_.text("direction", "") == "reverse";
    CountedLoop loop(node_, steps(), initial_state(direction));
    const Value time = reverse ? dim_value(loop.body(), steps() - 1) - loop.iteration() : loop.iteration();
    const Step step = step_at(loop, time, direction);
    Values next = cell_.step(step);
    Value output = next[0];
    if (node_.has_input(kLengths)) {
      // Past its length a sequence holds its state, so the reverse direction starts at each sequence's own end.
      const Value lengths = cast(input_with_dims(node_, kLengths, {batch()}), DType::kInt64);
      const Value active = unsqueeze(less(time, loop.capture(lengths)), 1);
      output = select(active, output, 0.0);
      for (size_t i = 0; i < next.size(); ++i) next[i] = select(active, next[i], step.state[i]);
    }
    Values results = loop.finish(next, {output});
    if (reverse) results.back() = slice_axis(results.back(), 0, steps() - 1, steps(), -1);
    std::rotate(results.begin(), results.end() - 1, results.end());
    return results;
  }

  const OnnxNode& node_;
  Cell cell_;
  bool batch_first_;
  int directions_;
  Value x_;
  Dim hidden_;
  std::vector<NamedActivation> activations_;
};

Values import_rnn(const OnnxNode& node) { return RecurrentLayer(node, {1, 1, {"Tanh"}, rnn_step}).lower(); }

Values import_gru(const OnnxNode& node) { return RecurrentLayer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step}).lower(); }

Values import_lstm(const OnnxNode& node) {
  return RecurrentLayer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}).lower();
}

constexpr OnnxOperator kOperators[] = {
    {.name = "GRU", .since = 7, .lower = import_gru},
    {.name = "LSTM", .since = 7, .lower = import_lstm},
    {.name = "RNN", .since = 7, .lower = import_rnn},
};

}  // namespace

OperatorTable recurrent_operators() { return kOperators; }

}  // namespace camshaft
