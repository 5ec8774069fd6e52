#pragma once

#include <camshaft/context.h>

#include <optional>
#include <span>

namespace camshaft {

struct BenchmarkOptions {
  double warm_up_seconds = 0.2;
  /// A measurement lasts until both of these are reached.
  double seconds = 1;
  int runs = 10;
};

/// The spread of one measurement's runs, in milliseconds.
struct Latency {
  int64_t runs = 0;
  double min = 0;
  double median = 0;
  double mean = 0;
  double p95 = 0;
  double max = 0;
};

struct BenchmarkResult {
  /// With inputs and outputs in the device's memory, by the device's clock.
  Latency on_device;
  /// From host inputs to host outputs, by the host's clock. Absent on the CPU, where it would be the same.
  std::optional<Latency> with_copies;
};

Latency summarize(std::vector<double> milliseconds);
/// Copies host inputs to the device, except those that the host reads, and runs them until their shapes are tuned.
std::vector<IoValue> settle_on_device(const Engine& engine, Context& context, std::span<const IoValue> inputs);
/// Times `context`, a context of `engine`, on host inputs, once any tuning for their shapes has ended.
BenchmarkResult benchmark(const Engine& engine, Context& context, std::span<const IoValue> inputs,
                          const BenchmarkOptions& options);

}  // namespace camshaft
