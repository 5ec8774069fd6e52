#include "tools/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "base/check.h"

namespace camshaft {
namespace {

using Clock = std::chrono::steady_clock;
using Batch = std::function<std::vector<double>(int runs)>;

/// Enough for an engine to take a shape for a repeated one.
constexpr int kGpuWarmUpRuns = 32;
constexpr double kMaxBatchRuns = 1000;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

std::vector<double> repeat(const Batch& time_batch, double seconds, int runs) {
  const Clock::time_point start = Clock::now();
  std::vector<double> milliseconds = time_batch(runs);
  for (double elapsed = 0; (elapsed = seconds_since(start)) < seconds;) {
    const double runs_left = (seconds - elapsed) / elapsed * static_cast<double>(milliseconds.size());
    const std::vector<double> more = time_batch(static_cast<int>(std::clamp(runs_left, 1.0, kMaxBatchRuns)));
    milliseconds.insert(milliseconds.end(), more.begin(), more.end());
  }
  return milliseconds;
}

std::vector<double> time_on_host(Context& context, std::span<const IoValue> inputs, int runs) {
  std::vector<double> milliseconds(runs);
  for (double& one : milliseconds) {
    const Clock::time_point start = Clock::now();
    context.run(inputs);
    one = seconds_since(start) * 1000;
  }
  return milliseconds;
}

}  // namespace

Latency summarize(std::vector<double> milliseconds) {
  check(!milliseconds.empty(), "a measurement has at least one run");
  std::sort(milliseconds.begin(), milliseconds.end());
  const size_t count = milliseconds.size();
  return {.runs = std::ssize(milliseconds),
          .min = milliseconds.front(),
          .median = (milliseconds[(count - 1) / 2] + milliseconds[count / 2]) / 2,
          .mean = std::accumulate(milliseconds.begin(), milliseconds.end(), 0.0) / static_cast<double>(count),
          .p95 = milliseconds[(count * 95 + 99) / 100 - 1],
          .max = milliseconds.back()};
}

std::vector<IoValue> settle_on_device(const Engine& engine, Context& context, std::span<const IoValue> inputs) {
  context.run(inputs);  // Reports bad inputs before anything else touches them.
  std::vector<IoValue> resident(inputs.begin(), inputs.end());
  if (engine.device().is_cpu()) return resident;
  for (size_t i = 0; i < resident.size(); ++i) {
    if (!engine.inputs()[i].is_read_on_host) resident[i] = context.to_device(resident[i].tensor());
  }
  context.time(resident, kGpuWarmUpRuns);
  engine.wait_for_tuning();
  return resident;
}

BenchmarkResult benchmark(const Engine& engine, Context& context, std::span<const IoValue> inputs,
                          const BenchmarkOptions& options) {
  const bool is_gpu = !engine.device().is_cpu();
  const std::vector<IoValue> resident = settle_on_device(engine, context, inputs);
  const Batch on_device = [&](int runs) { return context.time(resident, runs); };
  const auto measure = [&](const Batch& batch) {
    repeat(batch, options.warm_up_seconds, is_gpu ? 3 : 1);
    return summarize(repeat(batch, options.seconds, options.runs));
  };
  BenchmarkResult result{.on_device = measure(on_device)};
  if (is_gpu) result.with_copies = measure([&](int runs) { return time_on_host(context, inputs, runs); });
  return result;
}

}  // namespace camshaft
