#include "backends/cuda/schedule.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/cuda_graph.h"
#include "backends/cuda/kernel.h"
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

/// Recording a stream is not safe while another thread synchronizes the whole device. So a library's call is not
/// recorded if its tensors may move at every run, or at all with CAMSHAFT_RECORD_STREAMS=0.
bool stays_out_of_graphs(const Step& step) {
  if (!call_of(step).uses_library()) return false;
  const char* setting = std::getenv("CAMSHAFT_RECORD_STREAMS");
  return touches_callers_tensors(step) || (setting != nullptr && std::string_view(setting) == "0");
}

Buffers buffers_of(const Step& step, Blocks blocks, const CudaStream& stream) {
  const GroupData& data = *launch_of(step).data;
  const auto resolve = [&](const Address& address) { return address_of(blocks[address.block]) + address.offset_bytes; };
  Buffers buffers{.workspace = resolve(step.workspace), .fault = {stream.fault_word(), data.first_fault_site}};
  for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
    buffers.inputs.push_back(data.constants[slot] ? address_of(data.constants[slot].get())
                                                  : resolve(step.inputs[slot]));
  }
  for (const Address& output : step.outputs) buffers.outputs.push_back(resolve(output));
  return buffers;
}

/// Consecutive steps that are replayed as one graph, if there are several.
class Stretch {
 public:
  Stretch(CudaStream& stream, std::span<const Step> all_steps, size_t begin, size_t end)
      : stream_(stream),
        gpu_(stream.gpu()),
        first_(static_cast<int>(begin)),
        steps_(all_steps.subspan(begin, end - begin)) {
    for (size_t number = 0; number < steps_.size(); ++number) {
      if (touches_callers_tensors(steps_[number])) boundary_steps_.push_back(number);
    }
  }

  void run(Blocks blocks, bool may_replay) {
    if (may_replay && steps_.size() > 1 && ready_graph(blocks)) {
      expect(driver().cuGraphLaunch(executable_.get(), stream_.current()), "launch a CUDA graph");
    } else {
      Queue queue(gpu_, stream_.current());
      for (const Step& step : steps_) call_of(step).enqueue(queue, buffers_of(step, blocks, stream_));
    }
  }

 private:
  /// Whether the graph now runs on these blocks. Building one pays only if it will serve again: on the same blocks,
  /// or on others that it can be pointed at.
  bool ready_graph(Blocks blocks) {
    const bool is_first_run = last_blocks_.empty();
    const bool is_repeat = std::equal(blocks.begin(), blocks.end(), last_blocks_.begin(), last_blocks_.end());
    try {
      if (executable_ && !is_repeat && !follow(blocks)) executable_.reset();
      if (!executable_ && !is_first_run && (can_rebind_ || is_repeat) && failures_ < kMostFailures) build(blocks);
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
      : stream_(stream), gpu_(stream.gpu()), steps_(std::move(steps)) {
    for (size_t begin = 0, end = 0; begin < steps_.size(); begin = end) {
      while (end < steps_.size() && !stays_out_of_graphs(steps_[end])) ++end;
      end = std::max(end, begin + 1);
      stretches_.emplace_back(stream, steps_, begin, end);
    }
  }

  void run(Blocks blocks) override {
    const ContextScope scope(gpu_.context());
    const bool may_replay = !stream_.is_capturing();
    for (Stretch& stretch : stretches_) stretch.run(blocks, may_replay);
    stream_.mark_progress();
  }

  /// Each step is timed by itself, repeated back to back, so its inputs are in the cache if they fit.
  std::vector<double> profile(Blocks blocks, int repeats) override {
    constexpr int kLaunches = 10;
    const ContextScope scope(gpu_.context());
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
  CudaStream& stream_;
  const Gpu& gpu_;
  std::vector<Step> steps_;
  std::vector<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<Schedule> make_cuda_schedule(CudaStream& stream, std::vector<Step> steps) {
  return std::make_unique<CudaSchedule>(stream, std::move(steps));
}

}  // namespace camshaft::cuda
