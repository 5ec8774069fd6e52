#include "runtime/simulated_gpu.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "base/check.h"
#include "ir/builder.h"
#include "reference/interpreter.h"

namespace camshaft {
namespace {

constexpr int kGarbage = 0x7b;
constexpr size_t kWorkspaceBytes = 100;
std::atomic<size_t> heap_allocation_count = 0;

class NoFusion : public FusionRules {
  bool computes_operand(const Node& /*anchor*/, int /*operand*/) const override { return false; }
  bool reads_strided(const Node& /*anchor*/, int /*operand*/, const StridedView& /*view*/) const override {
    return false;
  }
  bool takes_epilogue(const Node& /*anchor*/) const override { return false; }
};

class InterpretedLaunch : public Launch {
 public:
  InterpretedLaunch(const KernelGroup& group, Bindings bindings) : group_(group), bindings_(std::move(bindings)) {}
  size_t workspace_bytes() const override { return kWorkspaceBytes; }
  std::string description() const override { return "interpreted"; }

  void run(const Step& step, std::span<void* const> blocks) const {
    const auto tensor_at = [&](Value value, const Address& address) {
      std::byte* data = static_cast<std::byte*>(blocks[address.block]) + address.offset_bytes;
      check(reinterpret_cast<uintptr_t>(data) % kKernelAlignment == 0, "a kernel's memory is aligned");
      return Tensor(value.dtype(), bindings_.evaluate(value.dims()), data);
    };
    std::memset(static_cast<std::byte*>(blocks[0]) + step.workspace.offset_bytes, kGarbage, kWorkspaceBytes);
    ValueMap<Tensor> known;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Tensor input = tensor_at(group_.inputs[i], step.inputs[i]);
      // A plain loop reads an element before it writes the same one.
      const bool is_in_place = group_.anchor == nullptr && constant_of(group_.inputs[i]) == nullptr &&
                               input.data() == tensor_at(group_.outputs[0], step.outputs[0]).data();
      known[group_.inputs[i]] = is_in_place ? copy_of(input) : input;
    }
    Tensors outputs;
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      outputs.push_back(tensor_at(group_.outputs[i], step.outputs[i]));
      std::memset(outputs[i].data(), kGarbage, outputs[i].size_bytes());
    }
    Bindings bindings = bindings_;
    for (const Node* node : group_.nodes) {
      Tensors operands;
      for (const Value x : node->operands()) operands.push_back(constant_of(x) ? *constant_of(x) : known.at(x));
      const Tensors results = evaluate(*node, operands, bindings);
      for (int index = 0; index < node->result_count(); ++index) known[node->result(index)] = results[index];
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto* bytes = static_cast<const std::byte*>(known.at(group_.outputs[i]).data());
      std::copy_n(bytes, outputs[i].size_bytes(), static_cast<std::byte*>(outputs[i].data()));
    }
  }

 private:
  const KernelGroup& group_;
  Bindings bindings_;
};

class InterpretedKernel : public Kernel {
 public:
  InterpretedKernel(const KernelGroup& group, SimulatedGpu& gpu) : group_(group), gpu_(gpu) {}
  std::shared_ptr<const Launch> prepare(const Bindings& bindings) const override {
    ++gpu_.counts.prepared;
    return std::make_shared<InterpretedLaunch>(group_, bindings);
  }

 private:
  const KernelGroup& group_;
  SimulatedGpu& gpu_;
};

struct StreamState {
  SimulatedGpu& gpu;
  bool is_busy = false;
  std::optional<Error> fault;
};

class ContrarySchedule : public Schedule {
 public:
  ContrarySchedule(std::vector<Step> steps, StreamState& stream) : steps_(std::move(steps)), stream_(stream) {}

  void run(std::span<void* const> blocks) override {
    stream_.is_busy = true;
    if (stream_.gpu.is_idle) return;
    std::vector<bool> is_done(steps_.size());
    for (size_t step = steps_.size(); step-- > 0;) run_step(step, blocks, is_done);
  }

  void expect_repeats() override { ++stream_.gpu.counts.repeats_expected; }

  std::vector<double> profile(std::span<void* const> blocks, int /*repeats*/) override {
    run(blocks);
    return std::vector<double>(steps_.size(), 1.0);
  }

 private:
  void run_step(size_t index, std::span<void* const> blocks, std::vector<bool>& is_done) {
    if (is_done[index]) return;
    is_done[index] = true;
    const Step& step = steps_[index];
    for (auto earlier = step.after.rbegin(); earlier != step.after.rend(); ++earlier) {
      run_step(*earlier, blocks, is_done);
    }
    ++stream_.gpu.counts.launched;
    try {
      static_cast<const InterpretedLaunch&>(*step.launch).run(step, blocks);
    } catch (const Error& error) {
      if (!stream_.fault) stream_.fault = error;
    }
  }

  std::vector<Step> steps_;
  StreamState& stream_;
};

class SimulatedStream : public Stream {
 public:
  explicit SimulatedStream(SimulatedGpu& gpu) : state_{gpu} {}

  std::unique_ptr<Schedule> make_schedule(std::vector<Step> steps) override {
    ++state_.gpu.counts.schedules;
    state_.gpu.dependencies.clear();
    for (const Step& step : steps) state_.gpu.dependencies.push_back(step.after);
    return std::make_unique<ContrarySchedule>(std::move(steps), state_);
  }
  void attach(void* native_stream) override { handle_ = native_stream; }
  void* native_handle() const override { return handle_; }

  void begin_upload(void* device, const void* host, size_t bytes) override {
    ++state_.gpu.counts.uploads;
    std::memcpy(device, host, bytes);
  }
  void download(void* host, const void* device, size_t bytes) override {
    ++state_.gpu.counts.downloads;
    synchronize();
    std::memcpy(host, device, bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override {
    ++state_.gpu.counts.copies;
    std::memcpy(to, from, bytes);
  }

  void synchronize() override { state_.gpu.counts.waits += std::exchange(state_.is_busy, false) ? 1 : 0; }
  void check_faults() override {
    if (!state_.is_busy && state_.fault) throw *std::exchange(state_.fault, std::nullopt);
  }
  std::vector<double> time(const std::function<void()>& enqueue, int repeats) override {
    for (int repeat = 0; repeat < repeats; ++repeat) enqueue();
    return std::vector<double>(repeats, 1.0);
  }

 private:
  StreamState state_;
  void* handle_ = nullptr;
};

}  // namespace

const FusionRules& SimulatedGpu::fusion_rules(const PlanOptions& /*options*/) const {
  static const NoFusion rules;
  return rules;
}

std::vector<std::unique_ptr<Kernel>> SimulatedGpu::compile(std::span<const KernelGroup* const> groups,
                                                           const PlanOptions& /*options*/) {
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const KernelGroup* group : groups) kernels.push_back(std::make_unique<InterpretedKernel>(*group, *this));
  return kernels;
}

std::shared_ptr<void> SimulatedGpu::allocate(size_t bytes) {
  if (bytes > memory_limit_bytes - *bytes_in_use) throw Error("the simulated GPU is out of memory");
  ++counts.allocations;
  *bytes_in_use += bytes;
  void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), kGarbage, bytes);
  return {memory, [in_use = bytes_in_use, bytes](void* freed) {
            *in_use -= bytes;
            std::free(freed);
          }};
}

std::unique_ptr<Stream> SimulatedGpu::make_stream() {
  ++counts.streams;
  return std::make_unique<SimulatedStream>(*this);
}

size_t heap_allocations() { return heap_allocation_count; }

}  // namespace camshaft

void* operator new(size_t bytes) {
  ++camshaft::heap_allocation_count;
  void* memory = std::malloc(std::max<size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
// ASan's own, which std::stable_sort would use, does not go through the one above.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++camshaft::heap_allocation_count;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
