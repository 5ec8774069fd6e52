#pragma once

#include <cstdint>

namespace camshaft::cpu {

/// One step of one sequence through a recurrent layer. The first three hold each gate's `hidden` numbers in turn.
struct CellStep {
  const float* projected;
  /// Of the state with the weights.
  const float* products;
  const float* bias;
  int64_t hidden;
  /// The state, which is updated. Only an LSTM has `c`.
  float* h;
  float* c;
};

struct CellKernels {
  void (*rnn)(const CellStep& step);
  void (*gru)(const CellStep& step);
  void (*lstm)(const CellStep& step);
};
const CellKernels& cell_kernels();

}  // namespace camshaft::cpu
