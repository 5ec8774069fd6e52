#include "backends/cuda/schedule.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/cuda_graph.h"
#include "backends/cuda/kernel.h"

namespace camshaft::cuda {
namespace {

using Blocks = std::span<void* const>;
using Nodes = std::vector<CUgraphNode>;

const Call& call_of(const Step& step) { return *static_cast<const CudaLaunch&>(*step.launch).prepared.call; }

std::optional<CUDA_KERNEL_NODE_PARAMS> kernel_of(CUgraphNode node) {
  CUgraphNodeType type{};
  CUDA_KERNEL_NODE_PARAMS parameters{};
  if (driver().cuGraphNodeGetType(node, &type) != CUDA_SUCCESS || type != CU_GRAPH_NODE_TYPE_KERNEL ||
      driver().cuGraphKernelNodeGetParams(node, &parameters) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return parameters;
}

/// Gives a step's launches to its nodes of an instantiated graph, in place of running them.
class Patcher : public Queue {
 public:
  Patcher(CUgraphExec executable, const Nodes& nodes) : Queue(nullptr, false), executable_(executable), nodes_(nodes) {}

  void launch(CUfunction function, const LaunchShape& shape, void** arguments) override {
    patch({.func = function,
           .gridDimX = shape.blocks_x,
           .gridDimY = shape.blocks_y,
           .gridDimZ = 1,
           .blockDimX = shape.threads,
           .blockDimY = 1,
           .blockDimZ = 1,
           .sharedMemBytes = shape.shared_bytes,
           .kernelParams = arguments});
  }

  void patch(const CUDA_KERNEL_NODE_PARAMS& parameters) {
    const auto recorded = next_ < nodes_.size() ? kernel_of(nodes_[next_]) : std::nullopt;
    is_sound_ = is_sound_ && recorded && recorded->func == parameters.func &&
                driver().cuGraphExecKernelNodeSetParams(executable_, nodes_[next_], &parameters) == CUDA_SUCCESS;
    ++next_;
  }

  bool succeeded() const { return is_sound_ && next_ == nodes_.size(); }

 private:
  CUgraphExec executable_;
  const Nodes& nodes_;
  size_t next_ = 0;
  bool is_sound_ = true;
};

/// Notes whether a library put work on the stream, where its launches can be seen only by recording them.
class Recorder : public Queue {
 public:
  using Queue::Queue;
  CUstream stream() override {
    used_library = true;
    return Queue::stream();
  }
  bool used_library = false;
};

class CudaSchedule : public Schedule {
 public:
  CudaSchedule(CudaStream& stream, std::vector<Step> steps)
      : stream_(stream),
        gpu_(stream.gpu()),
        steps_(std::move(steps)),
        overlaps_launches_(gpu_.target().architecture >= 90 && !std::getenv("CAMSHAFT_NO_PDL")) {
    for (size_t number = 0; number < steps_.size(); ++number) {
      const Step& step = steps_[number];
      const auto is_outside_arena = [](const Address& address) { return address.block != 0; };
      if (std::any_of(step.inputs.begin(), step.inputs.end(), is_outside_arena) ||
          std::any_of(step.outputs.begin(), step.outputs.end(), is_outside_arena)) {
        boundary_steps_.push_back(number);
      }
    }
  }

  void run(Blocks blocks) override {
    const ContextScope scope(gpu_.context());
    if (steps_.size() > 1 && !stream_.is_capturing() && ready_graph(blocks)) {
      expect(driver().cuGraphLaunch(executable_.get(), stream_.current()), "launch a CUDA graph");
    } else {
      Queue queue(stream_.current(), overlaps_launches_);
      for (const Step& step : steps_) call_of(step).enqueue(queue, buffers_of(step, blocks));
    }
    stream_.mark_progress();
  }

  /// Each step is timed by itself, repeated back to back, so its inputs are in the cache if they fit.
  std::vector<double> profile(Blocks blocks, int repeats) override {
    constexpr int kLaunches = 10;
    const ContextScope scope(gpu_.context());
    std::vector<double> times;
    for (const Step& step : steps_) {
      Queue queue(stream_.recording_stream(), overlaps_launches_);
      const Buffers buffers = buffers_of(step, blocks);
      const auto graph = capture(gpu_, queue.stream(), [&] {
        for (int launch = 0; launch < kLaunches; ++launch) call_of(step).enqueue(queue, buffers);
      });
      const auto executable = instantiate(gpu_, graph.get());
      const auto replay = [&] {
        expect(driver().cuGraphLaunch(executable.get(), stream_.current()), "launch a CUDA graph");
      };
      times.push_back(median_of(time_on_device(gpu_, stream_.current(), repeats / kLaunches + 3, replay)) / kLaunches);
    }
    return times;
  }

 private:
  struct RecordedStep {
    Nodes nodes;
    Nodes frontier;
    bool uses_library = false;
  };

  Buffers buffers_of(const Step& step, Blocks blocks) const {
    const GroupData& data = *static_cast<const CudaLaunch&>(*step.launch).data;
    const auto resolve = [&](const Address& address) {
      return address_of(blocks[address.block]) + address.offset_bytes;
    };
    Buffers buffers{.workspace = resolve(step.workspace), .fault = {stream_.fault_word(), data.first_fault_site}};
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      buffers.inputs.push_back(data.constants[slot] ? address_of(data.constants[slot].get())
                                                    : resolve(step.inputs[slot]));
    }
    for (const Address& output : step.outputs) buffers.outputs.push_back(resolve(output));
    return buffers;
  }

  /// Whether the graph now runs on these blocks. Recording is worth it only if they, or patching, will serve again.
  bool ready_graph(Blocks blocks) {
    const bool is_first_run = last_blocks_.empty();
    const bool is_repeat = std::equal(blocks.begin(), blocks.end(), last_blocks_.begin(), last_blocks_.end());
    if (executable_ && !is_repeat &&
        !(blocks.front() == last_blocks_.front() && can_patch_ && (can_patch_ = patch(blocks))))
      executable_.reset();
    last_blocks_.assign(blocks.begin(), blocks.end());
    if (!executable_ && !is_first_run && (can_patch_ || is_repeat)) record(blocks);
    return executable_ != nullptr;
  }

  void record(Blocks blocks) {
    CUstream stream = stream_.recording_stream();
    recorded_.clear();
    graph_ = capture(gpu_, stream, [&] {
      for (const Step& step : steps_) {
        Nodes before;
        for (const int earlier : step.after) {
          for (CUgraphNode node : recorded_[earlier].frontier) {
            if (std::find(before.begin(), before.end(), node) == before.end()) before.push_back(node);
          }
        }
        if (std::getenv("CAMSHAFT_LINEAR")) before = capture_frontier(stream);
        set_capture_frontier(stream, before);
        Recorder queue(stream, overlaps_launches_ && (before.size() <= 1 || !std::getenv("CAMSHAFT_NO_JOIN")));
        call_of(step).enqueue(queue, buffers_of(step, blocks));
        const Nodes after = capture_frontier(stream);
        recorded_.push_back({nodes_between(before, after), after, queue.used_library});
      }
      // A recording must end after all of its work.
      set_capture_frontier(stream, leaves());
    });
    executable_ = instantiate(gpu_, graph_.get());
  }

  Nodes leaves() const {
    std::vector<bool> is_followed(steps_.size());
    for (const Step& step : steps_) {
      for (const int earlier : step.after) is_followed[earlier] = true;
    }
    Nodes nodes;
    for (size_t number = 0; number < steps_.size(); ++number) {
      if (!is_followed[number])
        nodes.insert(nodes.end(), recorded_[number].frontier.begin(), recorded_[number].frontier.end());
    }
    std::sort(nodes.begin(), nodes.end());
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    return nodes;
  }

  /// Points the few steps that touch the caller's tensors at their new addresses.
  bool patch(Blocks blocks) {
    for (const size_t number : boundary_steps_) {
      const Step& step = steps_[number];
      const auto has_moved = [&](const Address& address) {
        return blocks[address.block] != last_blocks_[address.block];
      };
      if (std::none_of(step.inputs.begin(), step.inputs.end(), has_moved) &&
          std::none_of(step.outputs.begin(), step.outputs.end(), has_moved))
        continue;
      Patcher patcher(executable_.get(), recorded_[number].nodes);
      if (recorded_[number].uses_library) {
        patch_by_recording(step, blocks, patcher);
      } else {
        call_of(step).enqueue(patcher, buffers_of(step, blocks));
      }
      if (!patcher.succeeded()) return false;
    }
    return true;
  }

  void patch_by_recording(const Step& step, Blocks blocks, Patcher& patcher) {
    Queue queue(stream_.recording_stream(), overlaps_launches_);
    Nodes nodes;
    const auto graph = capture(gpu_, queue.stream(), [&] {
      call_of(step).enqueue(queue, buffers_of(step, blocks));
      nodes = nodes_between({}, capture_frontier(queue.stream()));
    });
    for (CUgraphNode node : nodes) patcher.patch(kernel_of(node).value_or(CUDA_KERNEL_NODE_PARAMS{}));
  }

  CudaStream& stream_;
  const Gpu& gpu_;
  std::vector<Step> steps_;
  bool overlaps_launches_;
  std::vector<size_t> boundary_steps_;
  std::vector<void*> last_blocks_;
  bool can_patch_ = true;
  std::vector<RecordedStep> recorded_;
  Owned<CUgraph> graph_;
  Owned<CUgraphExec> executable_;
};

}  // namespace

std::unique_ptr<Schedule> make_cuda_schedule(CudaStream& stream, std::vector<Step> steps) {
  return std::make_unique<CudaSchedule>(stream, std::move(steps));
}

}  // namespace camshaft::cuda
