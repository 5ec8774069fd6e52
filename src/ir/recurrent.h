// RNN, GRU and LSTM layers, after the product of their inputs, which is taken for all steps beforehand.
#pragma once

#include <functional>

#include "ir/counted_loop.h"

namespace camshaft {

/// Engine files hold these numbers. Gates come in ONNX's order.
enum class Cell : uint8_t { kRnn, kGru, kLstm };
int gate_count(Cell cell);
int state_count(Cell cell);

struct Recurrence {
  Cell cell = Cell::kRnn;
  bool is_reversed = false;  ///< For the first direction. A second always is.
  Value weights;             ///< [directions, gates * hidden, hidden]
  Value projected;           ///< [steps, batch, directions, gates * hidden]
  Value bias;                ///< [directions, gates * hidden], for the product with the weights.
  Value state;               ///< [states, batch, directions, hidden]: h, and an LSTM's c.
  Value lengths;             ///< Optional: int64 [batch]. Past its length, a sequence holds its state and gives zeros.

  static Recurrence of(const Node& node, const Values& operands);
};

/// How a layer may depart from PyTorch's and cuDNN's.
struct CellVariant {
  /// Activation `number` of a direction. The first is the gates' where a cell has any.
  std::function<Value(int direction, int number, Value x)> activate;
  Value peepholes;             ///< Optional: [directions, 3 * hidden].
  bool couples_gates = false;  ///< An LSTM forgets what its input gate lets in.
  bool resets_first = false;   ///< A GRU's reset gate comes before the product.
};

/// Gives [steps + states, batch, directions, hidden]: each step's h, and then the final state.
Value recurrent(const Recurrence& layer);
/// The same as a loop for each direction.
Value recurrent_loops(const Recurrence& layer, const CellVariant& variant, const FindConstant& find_constant);
Value expand_recurrent(const Node& node, const Values& operands);

}  // namespace camshaft
