#include "ir/recurrent.h"

#include "ir/builder.h"
#include "ir/known_contents.h"

namespace camshaft {
namespace {

/// One time step of one direction, inside the loop.
struct Step {
  const CellVariant& variant;
  int direction;
  Value projected;
  Value weights;
  Value bias;
  Value peepholes;
  Values state;

  Dim hidden() const { return weights.dim(1); }
  /// The columns of `count` gates, from gate `first` on.
  Value gates(Value all, int first, int count = 1) const {
    return slice_axis(all, -1, hidden() * first, hidden() * count);
  }
  /// h R^T + Rb for those gates.
  Value recur(Value h, int first, int count) const {
    const Values matrices{stored_as(h, weights.dtype()), slice_axis(weights, 0, hidden() * first, hidden() * count)};
    return add_value(Op::kMatmul, matrices, {}, {h.dtype(), {h.dim(0), hidden() * count}}) + gates(bias, first, count);
  }
  Value activate(int number, Value x) const { return variant.activate(direction, number, x); }
};

Values rnn_step(const Step& step) { return {step.activate(0, step.projected + step.recur(step.state[0], 0, 1))}; }

Values gru_step(const Step& step) {
  const Value h = step.state[0];
  const bool resets_first = step.variant.resets_first;
  const Value sums = step.recur(h, 0, resets_first ? 2 : 3);
  const Value update = step.activate(0, step.gates(step.projected, 0) + step.gates(sums, 0));
  const Value reset = step.activate(0, step.gates(step.projected, 1) + step.gates(sums, 1));
  const Value memory = resets_first ? step.recur(reset * h, 2, 1) : reset * step.gates(sums, 2);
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
  const Value forget = step.variant.couples_gates ? 1.0 - input : gate(kForget, step.state[1]);
  const Value cell = forget * step.state[1] + input * step.activate(1, step.gates(sums, kCandidate));
  return {gate(kOutput, cell) * step.activate(2, cell), cell};
}

/// [steps + states, batch, hidden]
Value run_direction(const Recurrence& layer, const CellVariant& variant, int direction, const FindConstant& find) {
  const Dim steps = layer.projected.dim(0);
  const bool is_reversed = direction == 1 || layer.is_reversed;
  Values state;
  for (int i = 0; i < state_count(layer.cell); ++i)
    state.push_back(widened(pick(pick(layer.state, 0, i), 1, direction)));
  CountedLoop loop(layer.state.graph(), steps, state, find);
  const auto own_part = [&](Value all) { return pick(loop.capture(all), 0, direction); };
  const Value time = is_reversed ? dim_value(loop.body(), steps - 1) - loop.iteration() : loop.iteration();
  Step step{.variant = variant,
            .direction = direction,
            .projected = widened(pick(gather(loop.capture(layer.projected), 0, {time}), 1, direction)),
            .weights = own_part(layer.weights),
            .bias = widened(own_part(layer.bias)),
            .peepholes = variant.peepholes ? own_part(variant.peepholes) : Value()};
  for (int i = 0; i < std::ssize(state); ++i) step.state.push_back(loop.state(i));
  Values next = (layer.cell == Cell::kLstm ? lstm_step : layer.cell == Cell::kGru ? gru_step : rnn_step)(step);
  Value output = next[0];
  if (layer.lengths) {
    const Value is_active = unsqueeze(less(time, loop.capture(layer.lengths)), 1);
    output = select(is_active, output, 0.0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(is_active, next[i], step.state[i]);
  }
  const Values results = loop.finish(next, {output});
  Values parts{is_reversed ? slice_axis(results.back(), 0, steps - 1, steps, -1) : results.back()};
  for (size_t i = 0; i < state.size(); ++i) parts.push_back(unsqueeze(results[i], 0));
  return concat(parts, 0);
}

}  // namespace

int gate_count(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
int state_count(Cell cell) { return cell == Cell::kLstm ? 2 : 1; }

Recurrence Recurrence::of(const Node& node, const Values& operands) {
  return {.cell = static_cast<Cell>(node.attributes().integer("cell")),
          .is_reversed = node.attributes().flag("reversed"),
          .weights = operands[0],
          .projected = operands[1],
          .bias = operands[2],
          .state = operands[3],
          .lengths = operands.size() > 4 ? operands[4] : Value()};
}

Value recurrent(const Recurrence& layer) {
  Values operands{layer.weights, layer.projected, layer.bias, layer.state};
  if (layer.lengths) operands.push_back(layer.lengths);
  Type type{compute_type(layer.state.dtype()), layer.state.dims()};
  type.dims[0] = type.dims[0] + layer.projected.dim(0);
  return add_value(Op::kRecurrent, std::move(operands),
                   {{"cell", static_cast<int64_t>(layer.cell)}, {"reversed", int64_t{layer.is_reversed}}}, type);
}

Value recurrent_loops(const Recurrence& layer, const CellVariant& variant, const FindConstant& find_constant) {
  if (layer.projected.dim(0) == 0) return widened(layer.state);
  Values directions;
  for (int direction = 0; direction < layer.weights.dim(0).value(); ++direction)
    directions.push_back(run_direction(layer, variant, direction, find_constant));
  return stack(directions, 2);
}

Value expand_recurrent(const Node& node, const Values& operands) {
  const Recurrence layer = Recurrence::of(node, operands);
  const auto activate = [&](int /*direction*/, int number, Value x) {
    return map(number == 0 && layer.cell != Cell::kRnn ? ScalarFunction::kSigmoid : ScalarFunction::kTanh, {x});
  };
  return recurrent_loops(layer, {.activate = activate}, [](Value x) {
    return constant_of(x) != nullptr ? std::optional(*constant_of(x)) : std::nullopt;
  });
}

}  // namespace camshaft
