#pragma once

#include <functional>
#include <optional>

#include "backends/cuda/gpu.h"

namespace camshaft::cuda {

/// Whether to record a schedule's calls of cuDNN and cuBLASLt into its graph. Recording a stream is not safe while
/// another thread synchronizes the whole device, so it is done only where a few timed runs show that it would save over
/// 2%. CAMSHAFT_RECORD_STREAMS, as 0 or 1, decides outright.
class RecordingChoice {
 public:
  /// Leaving the calls outside would take `launches` more launches, and `graphs` more graphs, in each run.
  RecordingChoice(int launches, int graphs);

  /// Absent until the timings are in. It never waits for them.
  std::optional<bool> records();
  /// Calls `enqueue`, which puts one run on `stream`, and times it unless an earlier timing is still under way.
  void time(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue);

 private:
  std::optional<bool> records_;
  double saved_milliseconds_;
  int timings_ = 0;
  Owned<CUevent> start_;
  Owned<CUevent> end_;
};

}  // namespace camshaft::cuda
