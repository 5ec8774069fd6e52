#include "backends/cpu/simd/cells.h"

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/cells.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

/// One vector of units.
template <class Lanes>
struct Gates {
  const CellStep& step;
  int64_t unit;
  Lanes lanes;

  HWY_INLINE Floats of(const float* all, int gate) const { return lanes.load(all + gate * step.hidden + unit); }
  HWY_INLINE Floats recurred(int gate) const { return of(step.products, gate) + of(step.bias, gate); }
  HWY_INLINE Floats sum(int gate) const { return of(step.projected, gate) + recurred(gate); }
};

void rnn(const CellStep& step) {
  for_each_vector(step.hidden, [&](int64_t unit, auto lanes) HWY_ATTR {
    lanes.store(tanh(Gates<decltype(lanes)>{step, unit, lanes}.sum(0)), step.h + unit);
  });
}

void gru(const CellStep& step) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate };
  for_each_vector(step.hidden, [&](int64_t unit, auto lanes) HWY_ATTR {
    const Gates<decltype(lanes)> gates{step, unit, lanes};
    const Floats update = sigmoid(gates.sum(kUpdate));
    const Floats candidate =
        tanh(gates.of(step.projected, kCandidate) + sigmoid(gates.sum(kReset)) * gates.recurred(kCandidate));
    lanes.store((splat(1) - update) * candidate + update * lanes.load(step.h + unit), step.h + unit);
  });
}

void lstm(const CellStep& step) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  for_each_vector(step.hidden, [&](int64_t unit, auto lanes) HWY_ATTR {
    const Gates<decltype(lanes)> gates{step, unit, lanes};
    const Floats cell = sigmoid(gates.sum(kForget)) * lanes.load(step.c + unit) +
                        sigmoid(gates.sum(kInput)) * tanh(gates.sum(kCandidate));
    lanes.store(cell, step.c + unit);
    lanes.store(sigmoid(gates.sum(kOutput)) * tanh(cell), step.h + unit);
  });
}

CellKernels find_cell_kernels() { return {rnn, gru, lstm}; }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_cell_kernels);

const CellKernels& cell_kernels() {
  static const CellKernels kernels = HWY_DYNAMIC_DISPATCH(find_cell_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
