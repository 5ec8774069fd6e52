#pragma once

#include <camshaft/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/program.h"

namespace camshaft {

struct RunOptions {
  /// Whether the outputs that the executor allocates are in host memory, which makes the run wait for the device.
  /// Strings always are.
  bool outputs_on_host = false;
  /// May be empty. It is asked once for each output, as soon as its shape is known, and may throw. It gives either a
  /// tensor of that type and element count, on the host or the device, that overlaps no other output, or nothing to
  /// have the executor allocate it. It may overlap inputs, which costs a copy where a kernel could not write there
  /// safely.
  std::function<std::optional<Tensor>(int output, DType dtype, const Shape& shape)> allocate_output;
  /// May be empty. It is called before each trip of a loop, and may throw to interrupt the run.
  std::function<void()> poll;
  /// Whether the shapes grow from run to run and seldom recur, as a decoder's do.
  bool shapes_grow = false;
};

/// What one step cost in one run. A step inside a loop gives its total over all trips.
struct StepProfile {
  StepInfo info;
  std::string tactic;
  int64_t calls = 0;
  double milliseconds = 0;
  double bytes = 0;               ///< Read and written, counting each element once.
  double flops = 0;               ///< Of products, convolutions and attention, a multiply-add being two.
  double floor_milliseconds = 0;  ///< For those at the device's peak rates, or 0 if they are unknown.
};

/// Runs a program on one stream, and owns the memory for that. One thread uses it at a time. It remains usable after
/// any error.
class Executor {
 public:
  /// Several executors may take turns on one `stream`. Without it, the executor makes its own.
  explicit Executor(std::shared_ptr<const Program> program, std::shared_ptr<Stream> stream = nullptr);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// Takes one tensor for each of the graph's parameters, on the host or the device, and gives one for each result.
  /// Host inputs may be reused on return. If every output is on the device, the work may only have been enqueued: then
  /// device inputs must last until it ends, and a bad index is reported by a later run or by synchronize().
  /// An output's memory returns to the executor with its last Tensor, on any thread, even after the executor has gone.
  /// It is reused in stream order, so work on another stream that reads it must have ended by then.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options = {});

  /// Runs once, timing each kernel `repeats` times. Views and steps that did not run are left out.
  std::vector<StepProfile> profile(std::span<const Tensor> inputs, int repeats);

  /// Waits for all enqueued work, and throws if it met a bad index.
  void synchronize();
  /// For attach(), release_to() and time().
  Stream& stream();
  /// The most device memory held at once for activations, workspaces and outputs. Weights are not counted.
  size_t peak_memory_bytes() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace camshaft
