#include "compat/trtexec_timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "compat/trtexec_log.h"
#include "tools/benchmark.h"

namespace camshaft::cli::trtexec {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;
using Measure = std::function<double(const RunTimes&)>;

/// Runs with buffers that are allocated once, so that only copies and work are timed.
class Runner {
 public:
  Runner(const Engine& engine, Context& context, std::span<const IoValue> inputs, bool transfers)
      : context_(context),
        inputs_(inputs),
        resident_(settle_on_device(engine, context, inputs)),
        transfers_(transfers && !engine.device().is_cpu()),
        host_outputs_(engine.outputs().size()) {}

  double now() const { return Milliseconds(std::chrono::steady_clock::now() - origin_).count(); }

  RunTimes run() {
    RunTimes times{.start = now()};
    if (transfers_) times.upload = context_.time([&] { upload(); }, 1)[0];
    std::vector<IoValue> outputs;
    const auto enqueue = [&] {
      const double before = now();
      outputs = context_.run(resident_, {.placement = OutputOptions::Placement::kDevice});
      times.enqueue = now() - before;
    };
    times.compute = context_.time(enqueue, 1)[0];
    if (transfers_) times.download = context_.time([&] { download(outputs); }, 1)[0];
    times.end = now();
    return times;
  }

 private:
  static bool is_on_device(const IoValue& value) { return value.is_tensor() && !value.tensor().device().is_cpu(); }

  void upload() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (is_on_device(resident_[i])) context_.copy(inputs_[i].tensor(), resident_[i].tensor());
    }
  }

  void download(const std::vector<IoValue>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_on_device(outputs[i])) continue;
      const Tensor& output = outputs[i].tensor();
      Tensor& copy = host_outputs_[i];
      if (copy.shape() != output.shape() || copy.dtype() != output.dtype())
        copy = Tensor(output.dtype(), output.shape());
      context_.copy(output, copy);
    }
  }

  Context& context_;
  const std::span<const IoValue> inputs_;
  const std::vector<IoValue> resident_;
  const bool transfers_;
  std::vector<Tensor> host_outputs_;
  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
};

std::vector<double> values_of(std::span<const RunTimes> runs, const Measure& measure) {
  std::vector<double> values;
  for (const RunTimes& run : runs) values.push_back(measure(run));
  return values;
}

double mean_of(std::span<const RunTimes> runs, const Measure& measure) {
  return summarize(values_of(runs, measure)).mean;
}

void print_distribution(std::string_view title, std::vector<double> values, std::span<const double> percentiles) {
  const Latency spread = summarize(values);
  std::string line = fmt::format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", title,
                                 spread.min, spread.max, spread.mean, spread.median);
  std::sort(values.begin(), values.end());
  for (const double percentile : percentiles) {
    const auto excluded = static_cast<int64_t>((1 - percentile / 100) * static_cast<double>(spread.runs));
    line += fmt::format(", percentile({:g}%) = {:g} ms", percentile,
                        values[std::max<int64_t>(spread.runs - 1 - excluded, 0)]);
  }
  inform(line);
}

}  // namespace

std::vector<RunTimes> measure(const Flags& flags, const Engine& engine, Context& context,
                              std::span<const IoValue> inputs) {
  const double warm_up = flags.number("warmUp", 200);
  const double seconds = flags.number("duration", 3, -1);
  const double iterations = std::max(flags.number("iterations", 10), 1.0);
  const Milliseconds idle(flags.number("idleTime", 0));
  Runner runner(engine, context, inputs, !flags.has("noDataTransfers"));
  while (runner.now() < warm_up) runner.run();
  while (seconds < 0) runner.run();

  std::vector<RunTimes> runs;
  while (static_cast<double>(runs.size()) < iterations || runs.back().end - runs.front().start < seconds * 1000) {
    runs.push_back(runner.run());
    std::this_thread::sleep_for(idle);
  }
  return runs;
}

void print_summary(const Flags& flags, std::span<const RunTimes> runs) {
  std::vector<double> percentiles;
  const std::string listed = flags.has("percentile") ? flags.text("percentile") : "90,95,99";
  for (const std::string_view text : split(listed, ','))
    percentiles.push_back(parse_number(text, "percentile", 0, 100));
  const double wall_seconds = (runs.back().end - runs.front().start) / 1000;
  const auto count = static_cast<double>(runs.size());

  inform(fmt::format("Timing trace has {} queries over {:g} s", runs.size(), wall_seconds));
  const auto group_size = static_cast<size_t>(flags.number("avgRuns", 10, 1));
  // A long trace shows only its two ends.
  constexpr size_t kGroupsAtEachEnd = 100;
  for (size_t group = 0, groups = runs.size() / group_size; group < groups; ++group) {
    if (group >= kGroupsAtEachEnd && group + kGroupsAtEachEnd < groups) continue;
    const auto part = runs.subspan(group * group_size, group_size);
    inform(fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
                       group_size, mean_of(part, &RunTimes::compute), mean_of(part, &RunTimes::latency),
                       mean_of(part, &RunTimes::enqueue)));
  }
  inform("=== Performance summary ===");
  inform(fmt::format("Throughput: {:g} qps", count / wall_seconds));
  print_distribution("Latency", values_of(runs, &RunTimes::latency), percentiles);
  print_distribution("Enqueue Time", values_of(runs, &RunTimes::enqueue), percentiles);
  print_distribution("H2D Latency", values_of(runs, &RunTimes::upload), percentiles);
  print_distribution("GPU Compute Time", values_of(runs, &RunTimes::compute), percentiles);
  print_distribution("D2H Latency", values_of(runs, &RunTimes::download), percentiles);
  inform(fmt::format("Total Host Walltime: {:g} s", wall_seconds));
  inform(fmt::format("Total GPU Compute Time: {:g} s", mean_of(runs, &RunTimes::compute) * count / 1000));
}

}  // namespace camshaft::cli::trtexec
