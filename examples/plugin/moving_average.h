// example::MovingAverage(x) {window}: the mean of each `window` neighbours along the last axis of a float32 tensor.
// The workspace holds running sums, so the cost does not depend on the window.
#pragma once

#include <camshaft/plugin_helpers.h>

#ifdef __CUDACC__
#define ON_BOTH_DEVICES __host__ __device__
#else
#define ON_BOTH_DEVICES
#endif

/// One call's data, as plain values that a CUDA kernel can take.
struct Rows {
  explicit Rows(const camshaft::plugin::Call& call)
      : x(call.input(0).data<const float>()),
        y(call.output(0).data<float>()),
        sums(static_cast<double*>(call.workspace())),
        length(call.input(0).extent(-1)),
        count(call.input(0).element_count() / length),
        window(call.attributes().integer("window")) {}

  ON_BOTH_DEVICES void average(int64_t row) const {
    double* sum = sums + row * length;
    for (int64_t i = 0; i < length; ++i) sum[i] = (i > 0 ? sum[i - 1] : 0) + x[row * length + i];
    const int64_t places = length - window + 1;
    for (int64_t i = 0; i < places; ++i) {
      const double total = sum[i + window - 1] - (i > 0 ? sum[i - 1] : 0);
      y[row * places + i] = static_cast<float>(total / static_cast<double>(window));
    }
  }

  const float* x;
  float* y;
  double* sums;
  int64_t length;
  int64_t count;
  int64_t window;
};

void run_cuda(const camshaft::plugin::Call& call);
