#include "runtime/segment_instance.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "runtime/memory_plan.h"

namespace camshaft {
namespace {

constexpr int64_t kMaxTensorBytes = int64_t{1} << 56;

class Instantiation {
 public:
  Instantiation(const Segment& segment, const Bindings& bindings, bool leaves_room)
      : segment_(segment), bindings_(bindings), leaves_room_(leaves_room), buffers_(segment.buffers.size()) {
    temporaries_.reserve(buffers_.size());
    producers_.reserve(segment.calls.size());
    instance_.launched.reserve(segment.calls.size());
  }

  SegmentInstance run(const Program& program, Stream& stream) && {
    // Every size is checked before any kernel is prepared for it.
    Shape extents;
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      const Value value = segment_.buffers[buffer].value;
      extents.clear();
      for (const Dim& dim : value.dims()) extents.push_back(bindings_.evaluate(dim));
      buffers_[buffer].bytes = bytes_of(value.dtype(), extents);
    }
    for (const Segment::Call& call : segment_.calls) {
      step_of_call_.push_back(writes_nothing(call) ? -1 : static_cast<int>(producers_.size()));
      if (step_of_call_.back() >= 0) add_step(call, program.plan().kernels[call.kernel]->prepare(bindings_));
    }
    // Processors take one step at a time, and gain more from memory that is reused at once.
    memory_ = plan_memory(temporaries_, producers_, /*side_by_side=*/!program.backend().device().is_cpu());
    instance_.arena_bytes = memory_.arena_bytes;
    if (!instance_.launched.empty()) instance_.schedule = stream.make_schedule(make_steps());

    for (const Segment::Import& imported : segment_.imports) {
      instance_.import_bytes.push_back(buffers_[imported.buffer].bytes);
    }
    for (const Segment::Lasting& lasting : segment_.lasting) {
      instance_.lasting_bytes.push_back(buffers_[lasting.buffer].bytes);
    }
    for (const Segment::Export& exported : segment_.exports) {
      Shape shape = bindings_.evaluate(exported.value.dims());
      const size_t bytes = bytes_of(exported.value.dtype(), shape);
      instance_.exports.push_back({std::move(shape), bytes, address_of(exported.place)});
    }
    return std::move(instance_);
  }

 private:
  struct Sized {
    size_t bytes = 0;
    int temporary = -1;
  };

  bool writes_nothing(const Segment::Call& call) const {
    const auto is_empty = [&](Value output) { return bindings_.evaluate(output.element_count()) == 0; };
    if (call.group->home) return std::ranges::all_of(call.group->outputs, is_empty);
    return std::ranges::all_of(call.outputs,
                               [&](const Segment::Place& place) { return buffers_[place.buffer].bytes == 0; });
  }

  void add_step(const Segment::Call& call, std::shared_ptr<const Launch> launch) {
    const int step = static_cast<int>(producers_.size());
    std::vector<int>& producers = producers_.emplace_back();
    producers.reserve(call.reads.size());
    for (const int writer : call.reads) {
      if (step_of_call_[writer] >= 0) producers.push_back(step_of_call_[writer]);
    }
    for (const Segment::Place& input : call.inputs) {
      const int temporary = input.buffer < 0 ? -1 : buffers_[input.buffer].temporary;
      if (temporary >= 0) temporaries_[temporary].users.push_back(step);
    }
    for (const Segment::Place& output : call.outputs) {
      if (segment_.buffers[output.buffer].block == 0) add_writer(buffers_[output.buffer], step);
    }
    const size_t workspace_bytes = launch->workspace_bytes();
    workspaces_.push_back(workspace_bytes > 0 ? add_temporary(workspace_bytes, step) : -1);
    instance_.launched.push_back({&call, std::move(launch)});
  }

  void add_writer(Sized& buffer, int step) {
    if (buffer.temporary < 0) {
      buffer.temporary = add_temporary(buffer.bytes, step);
      return;
    }
    temporaries_[buffer.temporary].users.push_back(step);
    temporaries_[buffer.temporary].other_writers.push_back(step);
  }

  int add_temporary(size_t bytes, int step) {
    constexpr size_t kUsualUsers = 4;
    constexpr size_t kMostRoundedBytes = size_t{16} << 20;
    if (leaves_room_ && bytes <= kMostRoundedBytes) bytes = std::bit_ceil(bytes);
    std::vector<int>& users = temporaries_.emplace_back(Temporary{bytes}).users;
    users.reserve(kUsualUsers);
    users.push_back(step);
    return static_cast<int>(temporaries_.size()) - 1;
  }

  Address address_of(const Segment::Place& place) const {
    if (place.buffer < 0) return {};
    const Sized& buffer = buffers_[place.buffer];
    const size_t start = buffer.temporary >= 0 ? memory_.offsets[buffer.temporary] : 0;
    auto offset = static_cast<size_t>(bindings_.evaluate(place.offset_bytes));
    if (offset >= buffer.bytes) offset = 0;  // Only an empty view can begin outside its buffer.
    check(offset % kKernelAlignment == 0, "a view is aligned for kernels");
    return {segment_.buffers[place.buffer].block, start + offset};
  }

  std::vector<Step> make_steps() {
    std::vector<Step> steps(instance_.launched.size());
    for (size_t index = 0; index < steps.size(); ++index) {
      const auto& [call, launch] = instance_.launched[index];
      Step& step = steps[index];
      step.launch = launch;
      step.inputs.reserve(call->inputs.size());
      for (const Segment::Place& input : call->inputs) step.inputs.push_back(address_of(input));
      for (const Segment::Place& output : call->outputs) step.outputs.push_back(address_of(output));
      if (workspaces_[index] >= 0) step.workspace = {0, memory_.offsets[workspaces_[index]]};
      step.after = std::move(memory_.after[index]);
    }
    return steps;
  }

  const Segment& segment_;
  const Bindings& bindings_;
  bool leaves_room_;
  std::vector<Sized> buffers_;
  std::vector<Temporary> temporaries_;
  std::vector<int> step_of_call_;  ///< -1 for one that is left out.
  std::vector<int> workspaces_;    ///< Temporaries, or -1.
  Dependencies producers_;
  MemoryPlan memory_;
  SegmentInstance instance_;
};

}  // namespace

SegmentInstance instantiate(const Segment& segment, const Program& program, const Bindings& bindings, Stream& stream,
                            bool leaves_room) {
  return Instantiation(segment, bindings, leaves_room).run(program, stream);
}

size_t bytes_of(DType dtype, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count > kMaxTensorBytes / static_cast<int64_t>(size_of(dtype))) {
    throw Error(fmt::format("a tensor of type {} is too large for any memory", describe(dtype, shape)),
                "use smaller inputs");
  }
  return static_cast<size_t>(count) * size_of(dtype);
}

}  // namespace camshaft
