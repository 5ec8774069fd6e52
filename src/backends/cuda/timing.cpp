#include "backends/cuda/timing.h"

namespace camshaft::cuda {

std::vector<double> time_on_device(const Gpu& gpu, CUstream stream, int repeats, const std::function<void()>& enqueue,
                                   const std::function<void()>& prelude) {
  std::vector<Owned<CUevent>> events(2 * static_cast<size_t>(repeats));
  for (auto& event : events) event = gpu.make_event(true);
  for (size_t i = 0; i < events.size(); i += 2) {
    if (prelude) prelude();
    expect(driver().cuEventRecord(events[i].get(), stream), "time the GPU");
    enqueue();
    expect(driver().cuEventRecord(events[i + 1].get(), stream), "time the GPU");
  }
  expect(driver().cuStreamSynchronize(stream), "run the GPU's work");
  std::vector<double> times;
  for (size_t i = 0; i < events.size(); i += 2) {
    float milliseconds = 0;
    expect(driver().cuEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()), "time the GPU");
    times.push_back(milliseconds);
  }
  return times;
}

}  // namespace camshaft::cuda
