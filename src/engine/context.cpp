#include <camshaft/context.h>
#include <camshaft/system.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/host_memory.h"
#include "base/text.h"
#include "base/work.h"
#include "engine/executor_set.h"
#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "ir/working_sizes.h"

namespace camshaft {
namespace {

using Tensors = std::vector<Tensor>;

bool any_on_device(std::span<const IoValue> values) {
  return std::any_of(values.begin(), values.end(),
                     [](const IoValue& value) { return value.is_tensor() && !value.tensor().device().is_cpu(); });
}

void check_repeats(int repeats) {
  if (repeats < 1) throw Error(fmt::format("the number of repeats is {}", repeats), "give 1 or more");
}

Tensor start_of(const Tensor& buffer, const IoSpec& output, const Shape& shape) {
  if (buffer.dtype() != output.dtype || buffer.element_count() < element_count(shape)) {
    throw Error(Diagnostic{.cause = fmt::format("the buffer for output \"{}\" does not hold it", output.name),
                           .details = {fmt::format("expected: {}[{}]", name_of(output.dtype), join(shape)),
                                       fmt::format("given:    {}[{}]", name_of(buffer.dtype()), join(buffer.shape()))},
                           .remedy = "pass a buffer of that type, with at least that many elements"});
  }
  return {output.dtype, shape, buffer.data(), buffer.owner(), buffer.device()};
}

StepReport report_of(const StepProfile& step, int first_of_stage) {
  StepReport report = report_of(step.info);
  for (int& read : report.reads) read += first_of_stage;
  report.tactic = step.tactic;
  report.calls = step.calls;
  report.milliseconds = step.milliseconds;
  report.bytes = step.bytes;
  report.flops = step.flops;
  report.floor_milliseconds = step.floor_milliseconds;
  return report;
}

}  // namespace

class Context::State {
 public:
  explicit State(std::shared_ptr<PlannedEngine> engine) : engine_(std::move(engine)), executors_(engine_->backend()) {
    for (size_t i = 0; i < engine_->outputs().size(); ++i) {
      const Port& output = engine_->model().outputs[i];
      output_of_result_.insert(output_of_result_.end(), result_count_of(output),
                               is_plain_output(output) ? static_cast<int>(i) : -1);
    }
  }

  const PlannedEngine& engine() const { return *engine_; }
  ExecutorSet& executors() { return executors_; }
  void set_poll(std::function<void()> poll) { poll_ = std::move(poll); }

  std::vector<IoValue> run(std::span<const IoValue> inputs, const OutputOptions& options) {
    using Placement = OutputOptions::Placement;
    RunOptions run_options{.outputs_on_host = options.placement == Placement::kLikeInputs
                                                  ? !any_on_device(inputs)
                                                  : options.placement == Placement::kHost,
                           .poll = poll_,
                           .shapes_grow = is_step()};
    if (options.allocate) {
      run_options.allocate_output = [&](int result, DType dtype, const Shape& shape) -> std::optional<Tensor> {
        const int output = output_of_result_.at(result);
        return output < 0 ? std::nullopt : options.allocate(output, dtype, shape);
      };
    }
    const ArgumentScope scope{arguments_};
    accept(inputs);
    return suggesting_sizes([&] {
      Executor& executor = reach_last_stage(nullptr);
      return outputs_from(executor.run(arguments_, run_options));
    });
  }

  std::vector<StepReport> profile(std::span<const IoValue> inputs, int repeats) {
    std::vector<StepReport> reports;
    const Visitor add_reports = [&](Executor& executor, const Tensors& arguments) {
      const auto first = static_cast<int>(reports.size());
      for (const StepProfile& step : executor.profile(arguments, repeats)) reports.push_back(report_of(step, first));
    };
    const ArgumentScope scope{arguments_};
    accept(inputs);
    suggesting_sizes([&] { add_reports(reach_last_stage(add_reports), arguments_); });
    return reports;
  }

  void copy(const Tensor& from, const Tensor& to) {
    if (from.dtype() != to.dtype() || from.element_count() != to.element_count() || from.dtype() == DType::kString) {
      throw Error(
          fmt::format("cannot copy {} to {}", describe(from.dtype(), from.shape()), describe(to.dtype(), to.shape())),
          "give tensors of one numeric type and element count");
    }
    require_reachable(from);
    require_reachable(to);
    if (from.element_count() == 0) return;
    Stream& stream = executors_.stream();
    if (from.device().is_cpu() && to.device().is_cpu()) {
      std::memmove(to.data(), from.data(), from.size_bytes());
    } else if (from.device().is_cpu()) {
      stream.upload(to.data(), from.data(), from.size_bytes());
    } else if (to.device().is_cpu()) {
      stream.download(to.data(), from.data(), from.size_bytes());
    } else {
      stream.copy(to.data(), from.data(), from.size_bytes());
    }
  }

  Tensor to_host(const Tensor& tensor) {
    if (tensor.device().is_cpu()) return tensor;
    Tensor result(tensor.dtype(), tensor.shape());
    copy(tensor, result);
    return result;
  }

  Tensor to_device(const Tensor& tensor) {
    Backend& backend = engine_->backend();
    require_reachable(tensor);
    if (tensor.device() == backend.device() || tensor.dtype() == DType::kString) return tensor;
    const std::shared_ptr<void> memory = backend.allocate(std::max<size_t>(tensor.size_bytes(), 1));
    Tensor result(tensor.dtype(), tensor.shape(), memory.get(), memory, backend.device());
    copy(tensor, result);
    return result;
  }

 private:
  using Visitor = std::function<void(Executor&, const Tensors& arguments)>;
  /// Ends a run's hold on its arguments.
  struct ArgumentScope {
    Tensors& arguments;

    ~ArgumentScope() {
      const Tensor nothing;
      for (Tensor& argument : arguments) {
        if (argument.owner()) argument = nothing;
      }
    }
  };

  bool is_step() const { return !engine_->state_layout().parts.empty(); }

  /// Checks the inputs, and makes them the first stage's `arguments_`.
  void accept(std::span<const IoValue> inputs) {
    if (engine_->backend().device().is_cpu()) engine_->check_file();  // A GPU has its own copy of the weights.
    const std::vector<IoValue> completed = with_defaults(inputs);
    if (!completed.empty()) inputs = completed;
    engine_->checker().check(inputs, symbol_values_);
    if (is_step()) engine_->unbind_growing(symbol_values_, std::exchange(earlier_values_, symbol_values_));
    set_arguments(inputs);
  }

  /// The executors check the guards anyway, so sizes that would pass them are looked for only after a failure.
  template <typename Work>
  std::invoke_result_t<Work> suggesting_sizes(const Work& work) const {
    try {
      return work();
    } catch (const Error&) {
      require_working_sizes(engine_->model(), engine_->checker().bindings_of(symbol_values_));
      throw;
    }
  }

  /// Runs every stage but the last, showing each to `visit` if there is one. It leaves the last one's arguments in
  /// `arguments_`.
  Executor& reach_last_stage(const Visitor& visit) {
    Executor* executor = &executors_.executor_for(engine_->specializer().program_for(symbol_values_));
    for (std::shared_ptr<Stage> stage = engine_->first_stage(); stage->model().deferred;) {
      if (visit) visit(*executor, arguments_);
      arguments_ = executor->run(arguments_, {.poll = poll_});
      const std::vector<Deferred::Need>& needs = stage->model().deferred->needs;
      for (size_t i = 0; i < needs.size(); ++i) {
        if (needs[i] == Deferred::Need::kValue) arguments_.at(i) = to_host(arguments_.at(i));
      }
      run_interruptibly([&] { stage = stage->next(arguments_); }, poll_);
      executor = &executors_.executor_for(stage->program());
    }
    return *executor;
  }

  /// Empty if no overridable weight is left out.
  std::vector<IoValue> with_defaults(std::span<const IoValue> inputs) {
    std::vector<IoValue> completed;
    const std::vector<Port>& ports = engine_->model().inputs;
    for (size_t i = 0; i < std::min(inputs.size(), ports.size()); ++i) {
      if (inputs[i].has_value() || !ports[i].default_value) continue;
      if (completed.empty()) completed.assign(inputs.begin(), inputs.end());
      if (!defaults_.contains(i)) {
        const Tensor& value = *ports[i].default_value;
        defaults_[i] = engine_->inputs()[i].is_read_on_host ? value : to_device(value);
      }
      completed[i] = defaults_[i];
    }
    return completed;
  }

  void set_arguments(std::span<const IoValue> inputs) {
    size_t count = 0;
    const auto add = [&](const Tensor& tensor) {
      (count < arguments_.size() ? arguments_[count] : arguments_.emplace_back()) = tensor;
      ++count;
    };
    const std::vector<Port>& ports = engine_->model().inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_plain_input(ports[i]) && inputs[i].tensor().rank() == std::ssize(*ports[i].dims)) {
        add(inputs[i].tensor());
        continue;
      }
      PortValue value = to_port_value(inputs[i]);
      if (value && !ports[i].dims) move_to_host(*value);
      Tensors parts;
      append_arguments(ports[i], value, parts);
      std::ranges::for_each(parts, add);
    }
    arguments_.resize(count);
  }

  std::vector<IoValue> outputs_from(Tensors results) {
    check(results.size() == output_of_result_.size(), "the last stage gives a result for each part of each output");
    std::vector<IoValue> outputs;
    outputs.reserve(engine_->outputs().size());
    std::span<Tensor> rest = results;
    for (const Port& port : engine_->model().outputs) {
      const std::span<Tensor> parts = rest.first(result_count_of(port));
      rest = rest.subspan(parts.size());
      if (is_plain_output(port)) {
        outputs.emplace_back(std::move(parts[0]));
      } else {
        move_to_host(parts);
        outputs.push_back(to_io_value(port, output_value(port, parts)));
      }
    }
    return outputs;
  }

  void move_to_host(std::span<Tensor> tensors) {
    for (Tensor& tensor : tensors) tensor = to_host(tensor);
  }

  void require_reachable(const Tensor& tensor) const {
    const Device ours = engine_->backend().device();
    if (tensor.device().is_cpu() || tensor.device() == ours) return;
    throw Error(fmt::format("the tensor is on {}, and the engine on {}", to_string(tensor.device()), to_string(ours)));
  }

  const std::shared_ptr<PlannedEngine> engine_;
  ExecutorSet executors_;
  std::vector<int> output_of_result_;  ///< -1 for a result that is only part of an output.
  std::map<size_t, Tensor> defaults_;  ///< By input, on the device.
  /// Kept between runs, so that copying a tensor here allocates nothing for its shape.
  Tensors arguments_;
  SymbolValues symbol_values_;
  SymbolValues earlier_values_;
  std::function<void()> poll_;
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine.planned_)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<IoValue> Context::run(Span<const IoValue> inputs, const OutputOptions& options) {
  return reporting_lack_of_memory([&] { return state_->run(inputs, options); });
}

NamedValues Context::run(const NamedValues& inputs, const OutputOptions& options) {
  const PlannedEngine& engine = state_->engine();
  std::vector<IoValue> outputs = run(in_input_order(engine.inputs(), inputs), options);
  NamedValues named;
  for (size_t i = 0; i < outputs.size(); ++i) named[engine.outputs()[i].name] = std::move(outputs[i]);
  return named;
}

std::vector<IoValue> Context::run_into(Span<const IoValue> inputs, Span<const Tensor> buffers) {
  const std::vector<IoSpec>& outputs = state_->engine().outputs();
  if (buffers.size() != outputs.size()) {
    throw Error(fmt::format("the model has {} outputs, and {} buffers were given", outputs.size(), buffers.size()));
  }
  const auto use_buffer = [&](int output, DType, const Shape& shape) {
    return start_of(buffers[output], outputs[output], shape);
  };
  return run(inputs, {.allocate = use_buffer});
}

void Context::set_stream(void* stream) { state_->executors().stream().attach(stream); }
void* Context::stream() const { return state_->executors().stream().native_handle(); }
void Context::release_to(void* stream) { state_->executors().stream().release_to(stream); }

void Context::synchronize() {
  state_->executors().stream().synchronize();
  state_->executors().stream().check_faults();
}

void Context::set_interrupt_check(std::function<void()> check) { state_->set_poll(std::move(check)); }
void Context::copy(const Tensor& from, const Tensor& to) { state_->copy(from, to); }
Tensor Context::to_device(const Tensor& tensor) { return state_->to_device(tensor); }
Tensor Context::to_host(const Tensor& tensor) { return state_->to_host(tensor); }
size_t Context::peak_memory_bytes() const { return state_->executors().peak_memory_bytes(); }

std::vector<double> Context::time(Span<const IoValue> inputs, int repeats) {
  const OutputOptions options{.placement = OutputOptions::Placement::kDevice};
  return time([&] { run(inputs, options); }, repeats);
}

std::vector<double> Context::time(const std::function<void()>& enqueue, int repeats) {
  check_repeats(repeats);
  std::vector<double> milliseconds = state_->executors().stream().time(enqueue, repeats);
  synchronize();
  return milliseconds;
}

std::vector<StepReport> Context::profile(Span<const IoValue> inputs, int repeats) {
  check_repeats(repeats);
  return reporting_lack_of_memory([&] { return state_->profile(inputs, repeats); });
}

}  // namespace camshaft
