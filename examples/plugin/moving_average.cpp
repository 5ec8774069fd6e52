#include "moving_average.h"

namespace {

using camshaft::plugin::make_operator;

void infer(const camshaft::plugin::Inference& node) {
  const camshaft::plugin::Type x = node.input(0);
  const int64_t window = node.attributes().integer("window");
  if (x.dtype != CAMSHAFT_FLOAT32 || x.dims.empty()) throw std::invalid_argument("the input is not a float32 array");
  if (window < 1) throw std::invalid_argument("the window is not positive");
  node.require(less_equal(window, x.dims.back()), "the last axis is shorter than the window");

  camshaft::plugin::Type y = x;
  y.dims.back() = x.dims.back() - window + 1;
  node.set_output(0, y);
  node.set_workspace_bytes(node.element_count(x) * sizeof(double));
}

void run_cpu(const camshaft::plugin::Call& call) {
  const Rows rows(call);
  for (int64_t row = 0; row < rows.count; ++row) rows.average(row);
}

}  // namespace

#ifdef WITH_CUDA
CAMSHAFT_PLUGIN(make_operator<infer, run_cpu, run_cuda>("example", "MovingAverage"))
#else
CAMSHAFT_PLUGIN(make_operator<infer, run_cpu>("example", "MovingAverage"))
#endif
