#pragma once

#include <camshaft/engine.h>
#include <camshaft/io.h>
#include <camshaft/report.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace camshaft {

/// Where a run puts the outputs that are plain tensors. Sequences, optionals and strings are always on the host.
struct OutputOptions {
  enum class Placement : uint8_t {
    kLikeInputs,  ///< On the device if any input is, and otherwise on the host.
    kHost,
    kDevice,
  };
  Placement placement = Placement::kLikeInputs;
  /// May be empty. It is asked for each output's memory as soon as the shape is known, and may throw. It gives a tensor
  /// of that type and element count, on the host or the device, that overlaps no other output. It may overlap inputs.
  /// If it gives nothing, the context allocates as `placement` says.
  std::function<std::optional<Tensor>(int output, DType dtype, const Shape& shape)> allocate;
};

/// One stream of runs of an engine, with the scratch memory for them. One thread uses it at a time. It keeps its engine
/// alive, and remains usable after any error.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Takes a value for each input and gives one for each output, in the graph's order. Tensors may be on the host or on
  /// the engine's device.
  ///
  /// Host inputs may be reused on return, and host outputs are complete. If every output is on a GPU, the work may only
  /// have been enqueued on stream(). Device inputs must then last until it ends, and an index out of range is reported
  /// by a later run or by synchronize(). An output's memory is reused, in stream order, once its last Tensor has gone.
  std::vector<IoValue> run(Span<const IoValue> inputs, const OutputOptions& options = {});
  /// The same by name. Optional inputs may be left out.
  NamedValues run(const NamedValues& inputs, const OutputOptions& options = {});
  /// Writes each output at the start of the caller's buffer, which has its type and at least its element count. The
  /// results are those buffers, under the actual shapes. A buffer may overlap inputs, but not another output.
  std::vector<IoValue> run_into(Span<const IoValue> inputs, Span<const Tensor> buffers);

  /// Sends later work to the caller's cudaStream_t, where null is the default stream, after the work enqueued so far.
  /// Until then the context has a stream of its own. On the CPU, this and the next three have nothing to do.
  void set_stream(void* stream);
  void* stream() const;
  /// Makes another cudaStream_t wait for the work enqueued so far, without making the host wait. Unlike the
  /// rest, it may be called while another thread uses the context.
  void release_to(void* stream);
  /// Waits for all enqueued work, and throws if it met an index out of range.
  void synchronize();

  /// `check` is called before each trip of a model's loops. It may throw to end a run that would take too long.
  void set_interrupt_check(std::function<void()> check);

  /// A tensor in the engine's device memory, or in the host's. One that is there already is returned as it is.
  Tensor to_device(const Tensor& tensor);
  Tensor to_host(const Tensor& tensor);
  /// Copies, in stream order, between tensors of one type and element count. A host tensor is done with on return.
  void copy(const Tensor& from, const Tensor& to);

  /// The milliseconds that each of `repeats` runs takes on the device, leaving the outputs there.
  std::vector<double> time(Span<const IoValue> inputs, int repeats);
  /// The same for whatever `enqueue` does with this context.
  std::vector<double> time(const std::function<void()>& enqueue, int repeats);
  /// The steps of one run, each timed over `repeats` launches.
  std::vector<StepReport> profile(Span<const IoValue> inputs, int repeats = 20);
  /// The most device memory held for activations, workspaces and outputs. Weights are not counted.
  size_t peak_memory_bytes() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace camshaft
