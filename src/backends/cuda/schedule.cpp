#include "backends/cuda/schedule.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/cuda_graph.h"
#include "backends/cuda/kernel.h"
#include "backends/cuda/recording_choice.h"
#include "backends/cuda/timing.h"
#include "base/log.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

using Blocks = std::span<void* const>;

const CudaLaunch& launch_of(const Step& step) { return static_cast<const CudaLaunch&>(*step.launch); }
const TacticCall& call_of(const Step& step) { return *launch_of(step).prepared.call; }

template <class Predicate>
bool any_operand(const Step& step, Predicate predicate) {
  return std::any_of(step.inputs.begin(), step.inputs.end(), predicate) ||
         std::any_of(step.outputs.begin(), step.outputs.end(), predicate);
}

bool touches_callers_tensors(const Step& step) {
  return any_operand(step, [](const Address& address) { return address.block != 0; });
}

/// A library's call cannot be pointed at other tensors, so it is never recorded if its own may move at every run.
bool stays_out_of_graphs(const Step& step, bool records_libraries) {
  return call_of(step).uses_library() && (!records_libraries || touches_callers_tensors(step));
}

/// It fills `buffers`, so that one set serves many steps.
const Buffers& resolve(const Step& step, Blocks blocks, const CudaStream& stream, Buffers& buffers) {
  const GroupData& data = *launch_of(step).data;
  const auto at = [&](const Address& address) { return address_of(blocks[address.block]) + address.offset_bytes; };
  buffers.workspace = at(step.workspace);
  buffers.fault = {address_of(stream.fault_word().get()), data.first_fault_site};
  buffers.inputs.resize(step.inputs.size());
  for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
    buffers.inputs[slot] = data.constants[slot] ? address_of(data.constants[slot].get()) : at(step.inputs[slot]);
  }
  buffers.outputs.resize(step.outputs.size());
  std::transform(step.outputs.begin(), step.outputs.end(), buffers.outputs.begin(), at);
  return buffers;
}

Buffers buffers_of(const Step& step, Blocks blocks, const CudaStream& stream) {
  Buffers buffers;
  resolve(step, blocks, stream, buffers);
  return buffers;
}

void launch_each(std::span<const Step> steps, Blocks blocks, const CudaStream& stream) {
  Queue queue(stream.gpu(), stream.current());
  // With driver 580, the GPU can hang if a stream is destroyed while programmatic dependent launches wait in it.
  if (stream.is_borrowed() && !capture_of(stream.current())) queue.stop_overlapping();
  Buffers buffers;
  for (const Step& step : steps) call_of(step).enqueue(queue, resolve(step, blocks, stream, buffers));
}

/// Steps [begin, end), which are either replayed as one graph or launched one by one.
struct Range {
  size_t begin = 0;
  size_t end = 0;
  bool is_graph = false;
};

std::vector<Range> divide_into_graphs(std::span<const Step> steps, bool records_libraries) {
  // Between two calls that are launched by themselves, a shorter graph costs more than its kernels' launches.
  constexpr size_t kLeastInnerSteps = 8;
  std::vector<Range> ranges;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    while (end < steps.size() && !stays_out_of_graphs(steps[end], records_libraries)) ++end;
    end = std::max(end, begin + 1);
    const bool is_inner = !records_libraries && begin > 0 && end < steps.size();
    ranges.push_back({begin, end, end - begin >= (is_inner ? kLeastInnerSteps : 2)});
  }
  return ranges;
}

RecordingChoice weigh_recording(std::span<const Step> steps) {
  const auto count_graphs = [&](bool records) {
    return std::ranges::count(divide_into_graphs(steps, records), true, &Range::is_graph);
  };
  const auto calls = std::ranges::count_if(
      steps, [](const Step& step) { return stays_out_of_graphs(step, false) && !stays_out_of_graphs(step, true); });
  return {static_cast<int>(calls), static_cast<int>(std::max<ptrdiff_t>(count_graphs(false) - count_graphs(true), 0))};
}

/// One range of steps, with its graph.
class Stretch {
 public:
  Stretch(CudaStream& stream, std::span<const Step> all_steps, const Range& range)
      : stream_(stream),
        gpu_(stream.gpu()),
        first_(static_cast<int>(range.begin)),
        steps_(all_steps.subspan(range.begin, range.end - range.begin)),
        is_graph_(range.is_graph) {
    for (size_t number = 0; number < steps_.size(); ++number) {
      if (touches_callers_tensors(steps_[number])) boundary_steps_.push_back(number);
    }
  }

  void run(Blocks blocks) {
    if (is_graph_ && ready_graph(blocks)) {
      expect(driver().cuGraphLaunch(executable_.get(), stream_.current()), "launch a CUDA graph");
    } else {
      launch_each(steps_, blocks, stream_);
    }
  }

  Range range() const { return {static_cast<size_t>(first_), first_ + steps_.size(), is_graph_}; }

  /// Takes the graph of the same steps at another shape, and points the nodes that differ at its own launches.
  bool take_over(Stretch& earlier) {
    if (!is_graph_) return true;
    if (!earlier.executable_ || !earlier.can_rebind_) return false;
    Owned<CUgraph> graph = std::move(earlier.graph_);
    Owned<CUgraphExec> executable = std::move(earlier.executable_);
    for (size_t number = 0; number < steps_.size(); ++number) {
      const Step& step = steps_[number];
      const Step& old = earlier.steps_[number];
      if (step.after != old.after || launch_of(step).data != launch_of(old).data) return false;
      const bool is_same = &call_of(step) == &call_of(old) && step.inputs == old.inputs &&
                           step.outputs == old.outputs && step.workspace == old.workspace;
      if (is_same) continue;
      if (call_of(step).uses_library() || call_of(old).uses_library() ||
          !rebind(gpu_, executable.get(), earlier.recorded_[number], call_of(step),
                  buffers_of(step, earlier.last_blocks_, stream_))) {
        return false;
      }
    }
    graph_ = std::move(graph);
    executable_ = std::move(executable);
    recorded_ = std::move(earlier.recorded_);
    last_blocks_ = earlier.last_blocks_;
    return true;
  }

 private:
  /// Whether the graph now runs on these blocks. Building one pays only if it will serve again: on the same blocks,
  /// or on others that it can be pointed at.
  bool ready_graph(Blocks blocks) {
    const bool is_repeat = std::equal(blocks.begin(), blocks.end(), last_blocks_.begin(), last_blocks_.end());
    try {
      if (executable_ && !is_repeat && !follow(blocks)) executable_.reset();
      if (!executable_ && (can_rebind_ || is_repeat) && failures_ < kMostFailures) build(blocks);
    } catch (const Error& error) {
      log_message(++failures_ < kMostFailures ? LogLevel::kInfo : LogLevel::kWarning,
                  fmt::format("launching kernels one by one: {}", error.what()));
      executable_.reset();
    }
    last_blocks_.assign(blocks.begin(), blocks.end());
    return executable_ != nullptr;
  }

  void build(Blocks blocks) {
    GraphBuilder builder(gpu_, stream_.recording_stream());
    recorded_.clear();
    for (const Step& step : steps_) {
      GraphNodes after;
      for (const int earlier : step.after) {
        if (earlier < first_) continue;  // The stream keeps the stretches in order.
        for (CUgraphNode node : recorded_[earlier - first_].frontier) {
          if (std::find(after.begin(), after.end(), node) == after.end()) after.push_back(node);
        }
      }
      recorded_.push_back(builder.add(call_of(step), buffers_of(step, blocks, stream_), std::move(after)));
    }
    graph_ = builder.graph();
    executable_ = builder.instantiate();
  }

  /// Points the few steps that touch the caller's tensors at their new addresses.
  bool follow(Blocks blocks) {
    if (blocks.front() != last_blocks_.front()) return false;
    const auto has_moved = [&](const Address& address) { return blocks[address.block] != last_blocks_[address.block]; };
    for (const size_t number : boundary_steps_) {
      const Step& step = steps_[number];
      if (can_rebind_ && any_operand(step, has_moved)) {
        can_rebind_ =
            rebind(gpu_, executable_.get(), recorded_[number], call_of(step), buffers_of(step, blocks, stream_));
      }
    }
    return can_rebind_;
  }

  /// Another thread can spoil a recording, so one failure does not show that the next try will fail.
  static constexpr int kMostFailures = 3;

  CudaStream& stream_;
  const Gpu& gpu_;
  int first_;  ///< The number of steps_[0] in the whole schedule.
  std::span<const Step> steps_;
  bool is_graph_;
  std::vector<size_t> boundary_steps_;
  std::vector<void*> last_blocks_;
  bool can_rebind_ = true;
  int failures_ = 0;
  std::vector<RecordedCall> recorded_;
  Owned<CUgraph> graph_;  ///< Its nodes are how those of the executable are named.
  Owned<CUgraphExec> executable_;
};

class CudaSchedule : public Schedule {
 public:
  CudaSchedule(CudaStream& stream, std::vector<Step> steps)
      : stream_(stream), gpu_(stream.gpu()), steps_(std::move(steps)) {}

  void expect_repeats() override {
    if (!recording_) recording_ = weigh_recording(steps_);
  }

  bool take_over(Schedule& other) override {
    auto& earlier = static_cast<CudaSchedule&>(other);
    if (!earlier.recording_ || earlier.steps_.size() != steps_.size()) return false;
    const CudaStream::Turn turn(stream_);
    for (Stretch& stretch : earlier.stretches_) {
      if (stretches_.emplace_back(stream_, steps_, stretch.range()).take_over(stretch)) continue;
      stretches_.clear();
      return false;
    }
    earlier.stretches_.clear();
    recording_ = std::exchange(earlier.recording_, std::nullopt);
    return true;
  }

  void run(Blocks blocks) override {
    const CudaStream::Turn turn(stream_);
    const auto launch_all = [&] { launch_each(steps_, blocks, stream_); };
    if (turn.capture()) keep_launches_with(*turn.capture());
    if (!recording_ && ++runs_ == kRunsToRepayLibraryCalls && has_many_library_calls()) expect_repeats();
    if (turn.capture() || !recording_) return launch_all();
    if (stretches_.empty()) {
      const std::optional<bool> records = recording_->records();
      if (!records) return recording_->time(gpu_, stream_.current(), launch_all);
      for (const Range& range : divide_into_graphs(steps_, *records)) stretches_.emplace_back(stream_, steps_, range);
    }
    for (Stretch& stretch : stretches_) stretch.run(blocks);
  }

  /// Each step is timed by itself, repeated back to back, so its inputs are in the cache if they fit.
  std::vector<double> profile(Blocks blocks, int repeats) override {
    constexpr int kLaunches = 10;
    const CudaStream::Turn turn(stream_);
    turn.refuse_capture();
    std::vector<double> medians;
    for (const Step& step : steps_) {
      GraphBuilder builder(gpu_, stream_.recording_stream());
      GraphNodes after;
      for (int launch = 0; launch < kLaunches; ++launch)
        after = builder.add(call_of(step), buffers_of(step, blocks, stream_), after).frontier;
      const auto executable = builder.instantiate();
      const auto replay = [&] {
        expect(driver().cuGraphLaunch(executable.get(), stream_.current()), "launch a CUDA graph");
      };
      std::vector<double> times = time_on_device(gpu_, stream_.current(), repeats / kLaunches + 3, replay);
      std::sort(times.begin(), times.end());
      medians.push_back(times[times.size() / 2] / kLaunches);
    }
    return medians;
  }

 private:
  /// A library takes the host five times as long to launch as a kernel of ours, so their graph is repaid sooner.
  static constexpr int64_t kRunsToRepayLibraryCalls = 2;

  bool has_many_library_calls() const {
    const auto uses_library = [](const Step& step) { return call_of(step).uses_library(); };
    return std::ranges::count_if(steps_, uses_library) * 3 > std::ssize(steps_);
  }

  /// The caller's graph may outlive the engine, whose code and weights the launches hold.
  void keep_launches_with(const Capture& capture) const {
    auto kept = std::make_shared<std::vector<std::shared_ptr<const void>>>(1, stream_.fault_word());
    for (const Step& step : steps_) kept->push_back(step.launch);
    keep_with(capture, std::move(kept));
  }

  CudaStream& stream_;
  const Gpu& gpu_;
  std::vector<Step> steps_;
  int64_t runs_ = 0;
  std::optional<RecordingChoice> recording_;  ///< Absent until repeats are expected.
  std::vector<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<Schedule> make_cuda_schedule(CudaStream& stream, std::vector<Step> steps) {
  return std::make_unique<CudaSchedule>(stream, std::move(steps));
}

}  // namespace camshaft::cuda
