#include "runtime/executor.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "calls/custom_operators.h"
#include "plan/step_report.h"
#include "reference/binding.h"
#include "reference/interpreter.h"
#include "runtime/destinations.h"
#include "runtime/forecast.h"
#include "runtime/held_value.h"
#include "runtime/in_place.h"
#include "runtime/mapped_ports.h"
#include "runtime/segment_instance.h"
#include "runtime/symbol_table.h"

namespace camshaft {
namespace {

/// A segment is remembered at as many shapes as make this many steps, within these bounds.
constexpr size_t kMostCachedSteps = 32768;
constexpr size_t kLeastCachedShapes = 64;
constexpr size_t kMostCachedShapes = 512;
constexpr size_t kCachedGrowingShapes = 4;
/// A CUDA graph costs about as much to build as it saves in this many runs.
constexpr int kRunsOfFrequentShape = 16;

/// What a ShapeTask gave, having passed its guards.
struct ShapeOutcome {
  Ints defined;
  std::vector<HeldValue> exported;
};

struct Profiling {
  int repeats = 1;
  std::vector<StepProfile> steps;  ///< One for each of the plan's.
};

}  // namespace

class Executor::State {
 public:
  State(std::shared_ptr<const Program> program, std::shared_ptr<Stream> stream)
      : program_(std::move(program)),
        plan_(program_->plan()),
        device_(program_->backend().device()),
        stream_(stream ? std::move(stream) : program_->backend().make_stream()),
        memory_(program_->backend(), *stream_),
        transfers_(device_, *stream_, memory_),
        symbols_(plan_.symbols),
        slots_(plan_.slots.size()),
        shape_outcomes_(plan_.shape_task_count),
        instances_(plan_.segment_count),
        forecast_(*program_, *stream_),
        destinations_(device_, plan_.main.results.size()) {
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      const Tensor* const constant = plan_.slots[slot].constant;
      constant != nullptr ? slots_[slot].borrow(*constant) : variable_slots_.push_back(static_cast<Slot>(slot));
    }
    for (const Slot slot : plan_.main.expired) {
      if (std::ranges::count(plan_.main.results, slot) == 0) unread_inputs_.push_back(slot);
    }
  }

  Tensors run(std::span<const Tensor> inputs, const RunOptions& options, Profiling* profiling) {
    stream_->check_faults();
    accept_inputs(inputs);
    options_ = &options;
    profiling_ = profiling;
    try {
      release(unread_inputs_);
      destinations_.begin_run(inputs, options);
      memory_.begin_run();
      maps_ports_ = options.shapes_grow && options.outputs_on_host && !device_.is_cpu() && !stream_->capture_id();
      if (maps_ports_ && !mapped_) mapped_.emplace(*program_);
      if (maps_ports_) mapped_->take_inputs(slots_);
      run_tasks(plan_.main);
      if (options.shapes_grow && !device_.is_cpu()) forecast_.prepare_next_run(symbols_, instances_);
      Tensors outputs = deliver_outputs();
      release(plan_.main.expired);
      return outputs;
    } catch (...) {
      abandon_run();
      throw;
    }
  }

  std::vector<StepProfile> profile(std::span<const Tensor> inputs, int repeats) {
    Profiling profiling{std::max(repeats, 1), std::vector<StepProfile>(plan_.steps.size())};
    run(inputs, {}, &profiling);
    synchronize();
    std::vector<bool> has_run;
    for (const StepProfile& step : profiling.steps) has_run.push_back(step.calls > 0);
    std::erase_if(profiling.steps, [](const StepProfile& step) { return step.calls == 0; });
    const std::optional<PeakRates> rates = program_->backend().peak_rates();
    const bool allow_tf32 = program_->options().allow_tf32;
    auto step = profiling.steps.begin();
    for (StepInfo& info : describe_steps(plan_, has_run)) {
      if (rates) step->floor_milliseconds = floor_milliseconds(info, step->bytes, step->flops, *rates, allow_tf32);
      (step++)->info = std::move(info);
    }
    return std::move(profiling.steps);
  }

  void synchronize() {
    stream_->synchronize();
    stream_->check_faults();
  }

  Stream& stream() { return *stream_; }
  size_t peak_memory_bytes() const { return memory_.peak_bytes(); }

 private:
  // Inputs and outputs.

  void accept_inputs(std::span<const Tensor> inputs) {
    const Values& parameters = program_->graph().parameters();
    if (inputs.size() != parameters.size()) {
      throw Error(fmt::format("{} inputs were given, but the model takes {}", inputs.size(), parameters.size()));
    }
    const auto refuse = [&](size_t position) {
      return Error(fmt::format("input {} is {}, but the model takes {}", position,
                               describe(inputs[position].dtype(), inputs[position].shape()),
                               to_string(parameters[position].type())));
    };
    for (size_t position = 0; position < inputs.size(); ++position) {
      const Tensor& input = inputs[position];
      const Type& type = parameters[position].type();
      if (input.dtype() != type.dtype || input.rank() != type.rank()) throw refuse(position);
      if (!is_within_reach(input, device_)) {
        throw Error(fmt::format("input {} is on another device than the engine", position),
                    "pass it in host memory, or on the engine's device");
      }
    }
    for (const auto [position, axis, symbol] : plan_.main.parameter_symbols) {
      if (!symbols_.allows(symbol, inputs[position].shape()[axis])) throw refuse(position);
      symbols_.set(symbol, inputs[position].shape()[axis]);
    }
    // Shapes that were accepted last time need no second look.
    const auto is_as_before = [&](const Tensor& input, Slot slot) { return input.shape() == slots_[slot].shape; };
    if (!has_accepted_inputs_ || !std::ranges::equal(inputs, plan_.main.parameters, is_as_before)) {
      for (size_t position = 0; position < inputs.size(); ++position) {
        if (symbols_.bindings().evaluate(parameters[position].dims()) != inputs[position].shape()) {
          throw refuse(position);
        }
      }
    }
    for (size_t position = 0; position < inputs.size(); ++position) {
      slots_[plan_.main.parameters[position]].borrow(inputs[position]);
    }
    has_accepted_inputs_ = true;
  }

  Tensors deliver_outputs() {
    stream_->end_uploads();
    if (maps_ports_) {
      synchronize();
      mapped_->publish_outputs(slots_);
    }
    Tensors outputs = destinations_.deliver(plan_, slots_, transfers_);
    const auto is_on_host = [](const Tensor& output) { return output.device().is_cpu(); };
    if (device_.is_cpu() || options_->outputs_on_host || std::ranges::any_of(outputs, is_on_host)) synchronize();
    return outputs;
  }

  /// Leaves no work in flight on the caller's memory. A bad index is reported in place of whatever it led to.
  void abandon_run() {
    release(variable_slots_);
    blocks_held_.clear();
    destinations_.abandon_run();
    synchronize();
  }

  // Tasks.

  void release(const Slots& slots) {
    for (const Slot slot : slots) slots_[slot].release();
  }

  void run_tasks(const GraphPlan& graph) {
    for (const Task& task : graph.tasks) {
      expiring_ = &task.expired;
      std::visit([this](const auto& work) { perform(work); }, task.work);
      release(task.expired);
    }
  }

  void bind_extents(const std::vector<ExtentSymbol>& extents, const Slots& tensors) {
    for (const auto [tensor, axis, symbol] : extents) symbols_.set(symbol, slots_[tensors[tensor]].shape[axis]);
  }

  void perform(const ShapeTask& task) {
    ShapeCache<ShapeOutcome>& cache = shape_outcomes_[task.cache];
    if (const ShapeOutcome* known = cache.find(task.key, symbols_)) {
      for (size_t i = 0; i < task.defined.size(); ++i) symbols_.set(task.defined[i], known->defined[i]);
      for (size_t i = 0; i < task.exported.size(); ++i) slots_[task.exported[i]] = known->exported[i];
      return;
    }
    for (const auto& item : task.items) {
      if (const auto* guard = std::get_if<const Guard*>(&item)) {
        enforce(**guard, symbols_.bindings());
      } else {
        evaluate_on_host(std::get<NodeTask>(item));
      }
    }
    ShapeOutcome outcome{symbols_.values_of(task.defined), {}};
    for (const Slot slot : task.exported) outcome.exported.push_back(slots_[slot]);
    cache.insert(task.key, symbols_, std::move(outcome));
    cache.trim(kMostCachedShapes);
  }

  void perform(const NodeTask& task) {
    const bool is_plugin = plan_.steps[task.step].kind == StepInfo::Kind::kKernel;
    const auto work = [&] { is_plugin ? launch_plugin(task) : evaluate_on_host(task); };
    if (profiling_ == nullptr) {
      work();
      return;
    }
    stream_->synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    stream_->synchronize();
    StepProfile& step = profiling_->steps[task.step];
    step.milliseconds += std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    step.tactic = is_plugin ? "plugin" : "host";
    ++step.calls;
  }

  void evaluate_on_host(const NodeTask& task) {
    Tensors operands;
    operands.reserve(task.operands.size());
    for (const Slot slot : task.operands) operands.push_back(transfers_.host_tensor(slots_[slot]));
    Bindings& bindings = symbols_.bindings();
    const Tensors results = evaluate(*task.node, operands, bindings);
    for (size_t i = 0; i < results.size(); ++i) slots_[task.results[i]].hold(results[i]);
    for (const int symbol : task.defined) symbols_.set(symbol, bindings.evaluate(plan_.symbols[symbol]));
  }

  void launch_plugin(const NodeTask& task) {
    Tensors operands;
    for (const Slot slot : task.operands) {
      const Memory& memory = transfers_.on_device(slots_[slot]);
      operands.emplace_back(slots_[slot].dtype, slots_[slot].shape, memory.data, memory.owner, device_);
    }
    const auto allocate = [&](DType dtype, const Shape& shape) {
      const Memory memory = memory_.take(Tensor(dtype, shape, nullptr).size_bytes());
      return Tensor(dtype, shape, memory.data, memory.owner, device_);
    };
    stream_->enqueue_foreign([&] {
      const Tensors results =
          run_custom_call(*task.node, operands, symbols_.bindings(), allocate, device_, stream_->native_handle());
      for (size_t i = 0; i < results.size(); ++i) slots_[task.results[i]].hold(results[i]);
    });
  }

  // Segments.

  void perform(const Segment& segment) {
    ShapeCache<SegmentInstance>& cache = instances_[segment.cache];
    const bool is_repeat = cache.is_latest(segment.key, symbols_);
    SegmentInstance* instance = cache.find(segment.key, symbols_);
    if (instance == nullptr) instance = &cache.insert(segment.key, symbols_, new_instance(segment));
    instance->runs = std::min(instance->runs + 1, kRunsOfFrequentShape);
    if (instance->schedule && (is_repeat || instance->runs == kRunsOfFrequentShape))
      instance->schedule->expect_repeats();
    gather_blocks(segment, *instance);
    if (instance->schedule && profiling_ != nullptr) {
      profile_segment(*instance);
    } else if (instance->schedule) {
      instance->schedule->run(blocks_);
    }
    publish_exports(segment, *instance);
    blocks_held_.clear();
    const size_t kept =
        std::clamp(kMostCachedSteps / (segment.calls.size() + 1), kLeastCachedShapes, kMostCachedShapes);
    cache.trim(options_->shapes_grow ? kCachedGrowingShapes : kept);
  }

  SegmentInstance new_instance(const Segment& segment) {
    if (std::optional<SegmentInstance> expected = forecast_.take(segment, symbols_)) return std::move(*expected);
    return instantiate(segment, *program_, symbols_.bindings(), *stream_, options_->shapes_grow);
  }

  void gather_blocks(const Segment& segment, SegmentInstance& instance) {
    blocks_held_.push_back({memory_.arena(instance.arena_bytes), nullptr});
    for (size_t i = 0; i < segment.imports.size(); ++i) {
      HeldValue& value = slots_[segment.imports[i].slot];
      check(value.bytes == instance.import_bytes[i], "a value has the size that its type says");
      blocks_held_.push_back(transfers_.on_device(value));
    }
    for (size_t i = 0; i < segment.lasting.size(); ++i) {
      void* given = callers_memory(segment, instance, i);
      blocks_held_.push_back(given != nullptr ? Memory{given, nullptr} : memory_.take(instance.lasting_bytes[i]));
    }
    blocks_.clear();
    for (const Memory& block : blocks_held_) blocks_.push_back(block.data);
  }

  /// Null unless the lasting buffer is an output that kernels can write where the caller wants it.
  void* callers_memory(const Segment& segment, SegmentInstance& instance, size_t number) {
    const Segment::Lasting& lasting = segment.lasting[number];
    if (lasting.output < 0) return nullptr;
    const Destinations::Destination& destination =
        destinations_.of(lasting.output, segment.exports[lasting.output_export].value.dtype(),
                         instance.exports[lasting.output_export].shape);
    const std::optional<Tensor>& given = destination.tensor;
    if (!given && maps_ports_) return mapped_->memory_for(segment, lasting, instance.lasting_bytes[number]);
    if (!given || given->device() != device_ || !is_aligned_for_kernels(given->data())) return nullptr;
    return destination.overlaps_input && spoils_a_value(segment, instance, lasting.buffer, *given) ? nullptr
                                                                                                   : given->data();
  }

  /// Whether writing the segment's `buffer` to `target` would change something that is yet to be read.
  bool spoils_a_value(const Segment& segment, SegmentInstance& instance, int buffer, const Tensor& target) {
    const ByteRange range(target);
    for (const Slot slot : variable_slots_) {
      if (!slots_[slot].overlaps(range)) continue;
      const auto imported = std::ranges::find(segment.imports, slot, &Segment::Import::slot);
      if (imported == segment.imports.end() || std::ranges::count(*expiring_, slot) == 0) return true;
      const auto [known, is_new] = instance.sharings.try_emplace({imported->buffer, buffer});
      if (is_new) known->second = find_sharing(segment, instance, imported->buffer, buffer, !device_.is_cpu());
      const bool starts_alike = slots_[slot].device->data == target.data();
      if (known->second < (starts_alike ? Sharing::kSameStart : Sharing::kAnyOverlap)) return true;
    }
    return false;
  }

  void publish_exports(const Segment& segment, const SegmentInstance& instance) {
    for (size_t i = 0; i < segment.exports.size(); ++i) {
      const auto& [shape, bytes, address] = instance.exports[i];
      const Memory& block = blocks_held_[address.block];
      HeldValue& value = slots_[segment.exports[i].slot];
      value.dtype = segment.exports[i].value.dtype();
      value.shape = shape;
      value.bytes = bytes;
      value.is_part = segment.exports[i].is_part;
      value.device = Memory{static_cast<std::byte*>(block.data) + address.offset_bytes, block.owner};
    }
  }

  void profile_segment(const SegmentInstance& instance) {
    const std::vector<double> milliseconds = instance.schedule->profile(blocks_, profiling_->repeats);
    for (size_t i = 0; i < instance.launched.size(); ++i) {
      const auto& [call, launch] = instance.launched[i];
      StepProfile& step = profiling_->steps[call->step];
      step.tactic = launch->description();
      step.milliseconds += milliseconds[i];
      step.bytes += bytes_moved(*call->group, symbols_.bindings());
      step.flops += flops_of(*call->group, symbols_.bindings());
      ++step.calls;
    }
  }

  // Control flow. A region's parameter i is the node's operand i + 1, except that a loop's first is the iteration.

  void perform(const ControlTask& task) {
    if (task.node->op() == Op::kIf) {
      run_branch(task);
    } else {
      run_loop(task);
    }
    bind_extents(task.result_symbols, task.results);
  }

  template <class T>
  T read_scalar(Slot slot) {
    T scalar;
    std::memcpy(&scalar, transfers_.on_host(slots_[slot]).data, sizeof(T));
    return scalar;
  }

  bool read_condition(Slot slot) { return read_scalar<uint8_t>(slot) != 0; }

  /// An operand, on the sides where the region reads it. Transfers made here last beyond one trip, and those of
  /// constants beyond one run.
  const HeldValue& argument(const ControlTask& task, const GraphPlan& region, size_t parameter) {
    HeldValue& value = slots_[task.operands[parameter + 1]];
    const SlotInfo& needs = plan_.slots[region.parameters[parameter]];
    if (needs.read_on_host) transfers_.on_host(value);
    if (needs.read_on_device) transfers_.on_device(value);
    return value;
  }

  void run_region(const GraphPlan& region) {
    bind_extents(region.parameter_symbols, region.parameters);
    run_tasks(region);
  }

  void run_branch(const ControlTask& task) {
    const GraphPlan& branch = task.regions[read_condition(task.operands[0]) ? 0 : 1];
    for (size_t i = 0; i < branch.parameters.size(); ++i) slots_[branch.parameters[i]] = argument(task, branch, i);
    run_region(branch);
    for (size_t i = 0; i < task.results.size(); ++i) slots_[task.results[i]] = slots_[branch.results[i]];
    release(branch.expired);
  }

  void run_loop(const ControlTask& task) {
    const GraphPlan& body = task.regions[0];
    const auto carried_count = static_cast<size_t>(task.node->attributes().integer("carried_count"));
    const auto limit = read_scalar<int64_t>(task.operands[0]);
    // Between trips, the carried values wait in the loop's own results.
    for (size_t i = 0; i < carried_count; ++i) slots_[task.results[i]] = argument(task, body, i + 1);
    std::vector<Stack> stacks(task.results.size() - carried_count);
    TripNumbers numbers(limit, !device_.is_cpu() && plan_.slots[body.parameters[0]].read_on_device);

    int64_t trips = 0;
    for (bool go_on = read_condition(task.operands[1]); go_on && trips < limit; ++trips) {
      if (options_->poll) options_->poll();
      numbers.hold(trips, slots_[body.parameters[0]], transfers_);
      start_trip(task, carried_count);
      run_region(body);
      for (size_t i = 0; i < carried_count; ++i) slots_[task.results[i]] = slots_[body.results[i + 1]];
      for (size_t i = 0; i < stacks.size(); ++i) {
        push(stacks[i], slots_[body.results[carried_count + 1 + i]], limit, *task.node);
      }
      go_on = trips + 1 < limit && read_condition(body.results[0]);
      release(body.expired);
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      const auto result = static_cast<int>(carried_count + i);
      if (trips > 0) {
        stacks[i].finish(slots_[task.results[result]]);
      } else {
        const Shape shape = shape_after_no_trips(*task.node, result, symbols_.bindings());
        slots_[task.results[result]].hold(Tensor(task.node->result(result).dtype(), shape));
      }
    }
  }

  void start_trip(const ControlTask& task, size_t carried_count) {
    const GraphPlan& body = task.regions[0];
    for (size_t i = 1; i <= carried_count; ++i) {
      slots_[body.parameters[i]] = slots_[task.results[i - 1]];
      slots_[task.results[i - 1]].release();
    }
    for (size_t i = carried_count + 1; i < body.parameters.size(); ++i) {
      slots_[body.parameters[i]] = argument(task, body, i);
    }
  }

  void push(Stack& stack, HeldValue& value, int64_t limit, const Node& loop) {
    if (!stack.accepts(value)) {
      const Problem problem{fmt::format("a scan output is {} in one iteration and {} in another",
                                        describe(value.dtype, stack.item_shape()), describe(value.dtype, value.shape)),
                            "give it the same shape in every iteration, or collect it in a sequence"};
      throw Error(diagnose(loop.origin(), problem, symbols_.bindings()));
    }
    stack.push(value, limit, transfers_);
  }

  std::shared_ptr<const Program> program_;
  const Plan& plan_;
  Device device_;
  std::shared_ptr<Stream> stream_;
  DeviceMemory memory_;
  Transfers transfers_;
  SymbolTable symbols_;
  std::vector<HeldValue> slots_;
  std::vector<ShapeCache<ShapeOutcome>> shape_outcomes_;
  std::vector<ShapeCache<SegmentInstance>> instances_;
  Forecast forecast_;
  std::optional<MappedPorts> mapped_;
  Slots unread_inputs_;
  Slots variable_slots_;
  bool has_accepted_inputs_ = false;

  // The current run. The vectors keep their capacity between runs.
  const RunOptions* options_ = nullptr;
  Profiling* profiling_ = nullptr;
  bool maps_ports_ = false;
  Destinations destinations_;
  const Slots* expiring_ = nullptr;  ///< Those that nothing reads after the current task.
  std::vector<Memory> blocks_held_;
  std::vector<void*> blocks_;
};

Executor::Executor(std::shared_ptr<const Program> program, std::shared_ptr<Stream> stream)
    : state_(std::make_unique<State>(std::move(program), std::move(stream))) {}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(std::span<const Tensor> inputs, const RunOptions& options) {
  return state_->run(inputs, options, nullptr);
}

std::vector<StepProfile> Executor::profile(std::span<const Tensor> inputs, int repeats) {
  return state_->profile(inputs, repeats);
}

void Executor::synchronize() { state_->synchronize(); }

Stream& Executor::stream() { return state_->stream(); }

size_t Executor::peak_memory_bytes() const { return state_->peak_memory_bytes(); }

}  // namespace camshaft
