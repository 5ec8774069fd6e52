// RNN, GRU and LSTM. The usual forms stay whole, and the others are loops.
#include "ir/recurrent.h"

#include "onnx/operators/lowering.h"
#include "onnx/operators/named_activation.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

enum InputPosition : uint8_t { kX, kW, kR, kBias, kLengths, kFirstState, kPeepholes = 7 };

std::vector<std::string> default_activations(Cell cell) {
  if (cell == Cell::kRnn) return {"Tanh"};
  if (cell == Cell::kGru) return {"Sigmoid", "Tanh"};
  return {"Sigmoid", "Tanh", "Tanh"};
}

/// The activations of every direction. Each takes the next alpha and beta, if it has such parameters.
std::vector<NamedActivation> read_activations(const OnnxNode& node, Cell cell, int directions) {
  const size_t per_direction = default_activations(cell).size();
  const std::vector<std::string> names = node.texts("activations", default_activations(cell));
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
        cell_(cell),
        batch_first_(node.flag("layout")),
        directions_(node.choice<int>("direction", {{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}})),
        x_(time_first(widened(node.input_of_rank(kX, 3)))),
        hidden_(node.has_attribute("hidden_size") ? node.positive_integer("hidden_size") : node.input_dims<3>(kR)[2]),
        activations_(read_activations(node, cell_, directions_)) {
    float_input(node, kX);
  }

  Values lower() const {
    const Value all = is_usual() ? recurrent(layer()) : recurrent_loops(layer(), variant(), constants_of(node_));
    Values outputs{transpose(slice_axis(all, 0, 0, steps()), batch_first_ ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3})};
    for (int i = 0; i < state_count(cell_); ++i) {
      const Value state = pick(all, 0, steps() + i);
      outputs.push_back(batch_first_ ? state : transpose(state, {1, 0, 2}));
    }
    for (Value& output : outputs) output = stored_like(output, node_.input(kX));
    return outputs;
  }

 private:
  Value time_first(Value x) const { return batch_first_ ? transpose(x, {1, 0, 2}) : x; }
  Dim steps() const { return x_.dim(0); }
  Dim batch() const { return x_.dim(1); }
  Dim gate_columns() const { return hidden_ * gate_count(cell_); }

  Value input(int position, const Dims& dims) const {
    if (!node_.has_input(position)) return full(node_.graph(), {x_.dtype(), dims}, 0);
    return widened(input_with_dims(node_, position, dims));
  }
  Value bias(int half) const {
    return slice_axis(input(kBias, {directions_, gate_columns() * 2}), 1, gate_columns() * half, gate_columns());
  }

  Value initial_state() const {
    Values parts;
    for (int position = kFirstState; position < kFirstState + state_count(cell_); ++position) {
      parts.push_back(batch_first_ ? input(position, {batch(), directions_, hidden_})
                                   : transpose(input(position, {directions_, batch(), hidden_}), {1, 0, 2}));
    }
    return stack(parts, 0);
  }

  Recurrence layer() const {
    const Dim columns = gate_columns() * directions_;
    const Value weights = reshape(input(kW, {directions_, gate_columns(), x_.dim(2)}), {columns, x_.dim(2)});
    const Value projected = matmul_transposed(x_, weights) + reshape(bias(0), {columns});
    return {.cell = cell_,
            .is_reversed = node_.text("direction", "") == "reverse",
            .weights = input(kR, {directions_, gate_columns(), hidden_}),
            .projected = reshape(projected, {steps(), batch(), directions_, gate_columns()}),
            .bias = bias(1),
            .state = initial_state(),
            .lengths =
                node_.has_input(kLengths) ? cast(input_with_dims(node_, kLengths, {batch()}), DType::kInt64) : Value()};
  }

  CellVariant variant() const {
    const auto activate = [this](int direction, int number, Value x) {
      // An LSTM's last activation is of its cell, which is not clipped.
      if (node_.has_attribute("clip") && number < 2) x = clamp(x, -node_.real("clip"), node_.real("clip"));
      return activations_[direction * activations_.size() / directions_ + number](x);
    };
    return {.activate = activate,
            .peepholes = node_.has_input(kPeepholes) ? input(kPeepholes, {directions_, hidden_ * 3}) : Value(),
            .couples_gates = cell_ == Cell::kLstm && node_.flag("input_forget"),
            .resets_first = cell_ == Cell::kGru && !node_.flag("linear_before_reset")};
  }

  bool is_usual() const {
    const std::vector<std::string> usual = default_activations(cell_);
    for (size_t i = 0; i < activations_.size(); ++i) {
      if (activations_[i].name != usual[i % usual.size()]) return false;
    }
    const CellVariant given = variant();
    return !node_.has_attribute("clip") && !given.peepholes && !given.couples_gates && !given.resets_first;
  }

  const OnnxNode& node_;
  Cell cell_;
  bool batch_first_;
  int directions_;
  Value x_;
  Dim hidden_;
  std::vector<NamedActivation> activations_;
};

Values import_rnn(const OnnxNode& node) { return RecurrentLayer(node, Cell::kRnn).lower(); }
Values import_gru(const OnnxNode& node) { return RecurrentLayer(node, Cell::kGru).lower(); }
Values import_lstm(const OnnxNode& node) { return RecurrentLayer(node, Cell::kLstm).lower(); }

constexpr OnnxOperator kOperators[] = {
    {.name = "GRU", .since = 7, .lower = import_gru},
    {.name = "LSTM", .since = 7, .lower = import_lstm},
    {.name = "RNN", .since = 7, .lower = import_rnn},
};

}  // namespace

OperatorTable recurrent_operators() { return kOperators; }

}  // namespace camshaft
