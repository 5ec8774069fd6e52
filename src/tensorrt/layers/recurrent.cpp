// The recurrent layer of version 8. Its inputs are the data, the hidden and cell states, and the sequences' lengths.
#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::RNNGateType;
using nvinfer1::RNNOperation;

/// In ONNX's order.
std::vector<RNNGateType> gates_of(const LayerWriter& w) {
  if (w.is("operation", RNNOperation::kLSTM))
    return {RNNGateType::kINPUT, RNNGateType::kOUTPUT, RNNGateType::kFORGET, RNNGateType::kCELL};
  if (w.is("operation", RNNOperation::kGRU)) return {RNNGateType::kUPDATE, RNNGateType::kRESET, RNNGateType::kHIDDEN};
  return {RNNGateType::kINPUT};
}

/// The settings such as "weights w 0 2", for a side, a layer and a gate, as one tensor with a row for each direction.
Operand stacked(LayerWriter& w, std::string_view kind, const Ints& layers, const Shape& shape, DType dtype) {
  Operands directions;
  for (const int64_t layer : layers) {
    Operands gates;
    for (const RNNGateType gate : gates_of(w)) {
      const std::string name = fmt::format("{} {} {}", kind, layer, static_cast<int>(gate));
      const Operand given = w.weights(name, shape, dtype);
      if (!given && kind.starts_with("weights")) w.fail(fmt::format("layer {} lacks a gate's weights", layer));
      gates.push_back(given ? given : w.constant(zero_tensor(dtype, shape)));
    }
    directions.push_back(w.concat(gates, 1));
  }
  return w.concat(directions);
}

Operands write_recurrent(LayerWriter& w) {
  if (!w.is("input_mode", nvinfer1::RNNInputMode::kLINEAR)) w.fail("the input mode kSKIP is not supported");
  const Operand input = w.input(0);
  const DType dtype = input.dtype();
  const int64_t outer = input.rank() - 2;
  const int64_t hidden = w.integer("hidden_size");
  const int64_t directions = w.is("direction", nvinfer1::RNNDirection::kBIDIRECTION) ? 2 : 1;
  const std::string op_type = w.choice("operation", {"RNN", "RNN", "LSTM", "GRU"});
  if (outer < w.hidden_axes()) w.fail("its input has too few axes");
  // ONNX has the batch second, and as one axis.
  const auto to_onnx = [&](const Operand& x) {
    return w.move_axis(w.reshape(w.batched(x), w.concat({w.ints({-1}), w.extents(x, x.rank() - 2, x.rank())})), 0, 1);
  };
  const auto from_onnx = [&](const Operand& x) {
    const Operand rows = w.move_axis(x, 1, 0);
    return w.reshape(rows, w.concat({w.extents(input, 0, outer), w.extents(rows, 1, 3)}));
  };
  OnnxAttributes attributes = {{"hidden_size", hidden},
                               {"direction", std::string(directions == 2 ? "bidirectional" : "forward")}};
  if (op_type == "GRU") attributes.push_back({"linear_before_reset", int64_t{1}});
  if (w.is("operation", RNNOperation::kRELU))
    attributes.push_back({"activations", std::vector<std::string>(directions, "Relu")});
  const Operand lengths =
      w.has_input(3) ? w.cast(w.reshape(w.batched(w.input(3)), w.ints({-1})), DType::kInt32) : Operand();

  Operand x = to_onnx(input);
  std::vector<Operands> states(op_type == "LSTM" ? 2 : 1);
  for (int64_t first = 0; first < w.integer("num_layers") * directions; first += directions) {
    const Ints layers = count_from(first, first + directions);
    Operands operands = {
        x, stacked(w, "weights w", layers, {1, hidden, w.fixed_dim(x, 2)}, dtype),
        stacked(w, "weights r", layers, {1, hidden, hidden}, dtype),
        w.concat({stacked(w, "bias w", layers, {1, hidden}, dtype), stacked(w, "bias r", layers, {1, hidden}, dtype)},
                 1),
        lengths};
    for (int i = 1; i <= std::ssize(states); ++i)
      operands.push_back(w.has_input(i) ? w.slice(to_onnx(w.input(i)), 0, first, first + directions) : Operand());
    const Operands results =
        w.op({.op_type = op_type, .attributes = attributes}, operands, 1 + static_cast<int>(states.size()));
    x = w.op("Reshape", {w.move_axis(results[0], 1, 2), w.ints({0, 0, directions * hidden})});
    for (size_t i = 0; i < states.size(); ++i) states[i].push_back(results[i + 1]);
  }
  Operands outputs = {from_onnx(x)};
  for (const Operands& state : states) outputs.push_back(from_onnx(w.concat(state)));
  return outputs;
}

}  // namespace

LayerKinds recurrent_layers() {
  return {{LayerType::kRNN_V2, "RNN", write_recurrent, {{"direction", int64_t{0}}, {"input_mode", int64_t{0}}}, 2}};
}

}  // namespace camshaft::tensorrt
