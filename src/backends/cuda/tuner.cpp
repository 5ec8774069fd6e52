#include "backends/cuda/tuner.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "backends/cuda/codegen/dim_printer.h"
#include "backends/cuda/product/form.h"
#include "backends/cuda/timing.h"
#include "base/dtypes.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

/// Back-to-back launches in one timing, so that it shows their overlap and the clock's grain does not matter.
constexpr int kLaunches = 8;
/// Ample for the host to launch one call.
constexpr CUdeviceptr kLaunchNanoseconds = 30000;
constexpr size_t kCacheFlushBytes = size_t{96} << 20;
/// Larger constants do not stay in the cache anyway.
constexpr size_t kLargestCopiedConstant = size_t{32} << 20;

enum ScratchNumber : size_t { kFlush, kTotals, kWorkspace, kFirstOperand };

/// The elements from an operand's first to its last, gaps included.
int64_t input_span(const KernelGroup& group, size_t slot) {
  return group.input_spacing(slot).span_of(group.inputs[slot].element_count()).value();
}

int64_t output_span(const KernelGroup& group, size_t slot) {
  return (slot == 0 ? group.output_spacing : Spacing()).span_of(group.outputs[slot].element_count()).value();
}

size_t output_bytes(const KernelGroup& group, size_t slot) {
  return output_span(group, slot) * size_of(group.outputs[slot].dtype());
}

/// Attention's time depends on its mask, for which a causal one stands in.
Tensor causal_spans(Value spans) {
  const int64_t queries = spans.dim(2).value();
  const int64_t keys = spans.operand(0).dim(3).value();
  Ints numbers;
  for (int64_t row = 0; row < spans.element_count().value() / 3; ++row) {
    numbers.insert(numbers.end(), {0, std::max<int64_t>(keys - queries + row % queries + 1, 1), 1});
  }
  return tensor_of_ints(DType::kInt32, {std::ssize(numbers)}, numbers);
}

/// All ones is NaN in every float type. It shows what a tactic leaves unwritten, and keeps gaps out of the comparison.
void poison_outputs(const KernelGroup& group, const Buffers& buffers, CUstream stream) {
  for (size_t slot = 0; slot < group.outputs.size(); ++slot)
    expect(driver().cuMemsetD8Async(buffers.outputs[slot], 0xff, output_bytes(group, slot), stream),
           "clear GPU memory");
}

/// Two builds that timed at once would both choose badly. Without the lock file, tuning goes ahead anyway.
std::shared_ptr<void> lock_gpu(int index) {
  const char* folder = std::getenv("TMPDIR");
  const std::string path =
      fmt::format("{}/camshaft-{}-gpu{}.lock", folder != nullptr ? folder : "/tmp", getuid(), index);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (descriptor < 0) return nullptr;
  // A build that has been suspended must not hold up the others for ever.
  for (int tries = 0; tries < 60000 && flock(descriptor, LOCK_EX | LOCK_NB) != 0; ++tries) usleep(2000);
  return {nullptr, [descriptor](void*) { close(descriptor); }};
}

/// The tuner's own few kernels serve every later build in the process.
void keep_compiled(std::shared_ptr<DeviceFunction> function) {
  static std::mutex mutex;
  static auto* const kept = new std::unordered_set<std::shared_ptr<DeviceFunction>>;
  const std::lock_guard lock(mutex);
  kept->insert(std::move(function));
}

/// Far above what another order of rounding does, and far below what a fault does.
double tolerance_for(const KernelGroup& group) {
  const auto has_half = [](const Values& values) {
    return std::any_of(values.begin(), values.end(), [](Value value) { return is_half(value.dtype()); });
  };
  if (group.outputs.front().dtype() == kFloat8) return 6e-2;
  const bool sums_coarsely = group.anchor != nullptr && group.anchor->operand(0).dtype() == kFloat8;
  return sums_coarsely || has_half(group.inputs) || has_half(group.outputs) ? 2e-2 : 5e-3;
}

}  // namespace

struct Tuner::Trial {
  /// They differ in their copies of the constants: in a real run, a kernel's weights are not yet in the cache.
  std::vector<Buffers> launches;
  Buffers reference;
};

bool can_time(const KernelGroup& group) {
  const bool is_product = group.anchor != nullptr && form_of(*group.anchor);
  const auto is_comparable = [&](Value value) {
    const bool holds_levels = is_level_type(value.dtype()) || (is_product && value.dtype() == DType::kInt32);
    return (is_float(value.dtype()) || holds_levels) && provably_le(1, value.element_count());
  };
  return symbols_of(group).empty() && std::all_of(group.outputs.begin(), group.outputs.end(), is_comparable);
}

Tuner::Tuner(Gpu& gpu, PlanCache& cache)
    : gpu_(gpu), cache_(cache), exclusive_use_(lock_gpu(gpu.index())), stream_(gpu.make_stream()) {}

CUdeviceptr Tuner::scratch(size_t number, size_t bytes) {
  if (number >= scratch_.size()) scratch_.resize(number + 1);
  auto& [memory, size] = scratch_[number];
  if (!memory || size < bytes) {
    memory.reset();
    memory = gpu_.allocate(bytes);
    size = bytes;
  }
  return address_of(memory.get());
}

void Tuner::launch_helper(std::string_view call, DType dtype, std::vector<CUdeviceptr> addresses, int64_t count) {
  const std::string source = fmt::format(
      "#include \"tuning.cuh\"\nusing T = {};\n"
      "extern \"C\" __global__ void camshaft_tuning(T* a, T* b, double* totals, int64_t count) {{ {}; }}\n",
      level_type_name(dtype), call);
  const auto function = DeviceFunction::of("camshaft_tuning", source, gpu_.target().architecture);
  keep_compiled(function);
  addresses.resize(3);
  void* arguments[] = {addresses.data(), &addresses[1], &addresses[2], &count};
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>(count / 1024 + 1, int64_t{gpu_.target().multiprocessors} * 8));
  Queue(gpu_, stream_.get()).launch(function->load(gpu_, 0), {.blocks_x = blocks, .threads = 256}, arguments);
}

Tuner::Trial Tuner::set_up(const KernelGroup& group, size_t workspace_bytes) {
  Trial trial{.launches = std::vector<Buffers>(kLaunches)};
  size_t next_scratch = kFirstOperand;
  for (size_t slot = 0; slot < group.inputs.size(); ++slot) {
    const Value input = group.inputs[slot];
    const size_t bytes = input_span(group, slot) * size_of(input.dtype());
    const size_t pitch = round_up(bytes, 256);
    const Tensor* constant = constant_of(input);
    const size_t copies = constant != nullptr && bytes <= kLargestCopiedConstant ? kLaunches : 1;
    const CUdeviceptr address = scratch(next_scratch++, pitch * copies);
    if (constant != nullptr) {
      expect(driver().cuMemcpyHtoDAsync(address, constant->data(), bytes, stream_.get()), "upload weights");
    } else if (input.op() == Op::kMaskSpans) {
      expect(driver().cuMemcpyHtoDAsync(address, causal_spans(input).data(), bytes, stream_.get()), "upload a mask");
    } else if (is_float(input.dtype()) || is_level_type(input.dtype())) {
      launch_helper("fill_randomly(a, count, uint32_t(uint64_t(b)))", input.dtype(), {address, next_scratch},
                    input_span(group, slot));
    } else {
      expect(driver().cuMemsetD8Async(address, 0, bytes, stream_.get()), "clear GPU memory");
    }
    for (size_t copy = 1; copy < copies; ++copy)
      expect(driver().cuMemcpyDtoDAsync(address + copy * pitch, address, bytes, stream_.get()), "copy weights");
    for (size_t launch = 0; launch < kLaunches; ++launch)
      trial.launches[launch].inputs.push_back(address + launch % copies * pitch);
  }
  trial.reference.inputs = trial.launches.front().inputs;
  for (size_t slot = 0; slot < group.outputs.size(); ++slot) {
    const CUdeviceptr address = scratch(next_scratch++, output_bytes(group, slot));
    for (Buffers& buffers : trial.launches) buffers.outputs.push_back(address);
    trial.reference.outputs.push_back(scratch(next_scratch++, output_bytes(group, slot)));
  }
  trial.reference.workspace = scratch(kWorkspace, workspace_bytes);
  trial.reference.fault.word = scratch(kTotals, 256) + 128;
  for (Buffers& buffers : trial.launches) {
    buffers.workspace = trial.reference.workspace;
    buffers.fault = trial.reference.fault;
  }
  return trial;
}

double Tuner::relative_error(const KernelGroup& group, const Trial& trial) {
  double worst = 0;
  for (size_t slot = 0; slot < group.outputs.size(); ++slot) {
    const Value output = group.outputs[slot];
    const int64_t count = output_span(group, slot);
    const CUdeviceptr totals = scratch(kTotals, 256);
    double sums[2] = {};
    expect(driver().cuMemsetD8Async(totals, 0, sizeof(sums), stream_.get()), "clear GPU memory");
    launch_helper("add_squared_errors(a, b, count, totals)", output.dtype(),
                  {trial.launches.front().outputs[slot], trial.reference.outputs[slot], totals}, count);
    expect(driver().cuMemcpyDtoHAsync(sums, totals, sizeof(sums), stream_.get()), "compare tactics");
    expect(driver().cuStreamSynchronize(stream_.get()), "compare tactics");
    // Means of random inputs nearly cancel, so a summary's error is measured against the inputs' scale.
    const double error =
        sums[0] == 0 ? 0 : std::sqrt(sums[0] / (sums[1] + (slot > 0 ? 1e-3 * static_cast<double>(count) : 0)));
    if (!(error <= worst)) worst = error;
    if (std::isnan(worst)) break;
  }
  return worst;
}

double Tuner::time(const TacticCall& call, const Trial& trial, int launches) {
  const CUdeviceptr flush = scratch(kFlush, kCacheFlushBytes);
  const auto prelude = [&] {
    expect(driver().cuMemsetD8Async(flush, 0, kCacheFlushBytes, stream_.get()), "clear the cache");
    // The GPU waits while the launches are queued, so that the host's speed plays no part. A graph would do that too,
    // but recording one in the background would keep the process's other threads from synchronizing the device.
    launch_helper("pause(uint64_t(a))", DType::kFloat32, {static_cast<CUdeviceptr>(launches) * kLaunchNanoseconds}, 1);
  };
  Queue queue(gpu_, stream_.get());
  const auto enqueue = [&] {
    for (int launch = 0; launch < launches; ++launch) call.enqueue(queue, trial.launches[launch]);
  };
  const auto times = time_on_device(gpu_, stream_.get(), 4, enqueue, prelude);
  return *std::min_element(times.begin(), times.end()) / launches;
}

const Tactic& Tuner::fastest(const KernelGroup& group, std::span<const Tactic* const> candidates) {
  const ContextScope scope(gpu_.context());
  std::vector<std::pair<const Tactic*, std::unique_ptr<TacticCall>>> calls;
  size_t workspace_bytes = 0;
  for (const Tactic* tactic : candidates) {
    try {
      if (auto call = tactic->prepare(gpu_, {}, cache_)) {
        workspace_bytes = std::max(workspace_bytes, call->workspace_bytes());
        calls.emplace_back(tactic, std::move(call));
      }
    } catch (const Error& error) {
      log_unusable(*tactic, error);
    }
  }
  if (calls.size() < 2) return calls.empty() ? *candidates.back() : *calls.front().first;

  const Trial trial = set_up(group, workspace_bytes);
  Queue queue(gpu_, stream_.get());
  poison_outputs(group, trial.reference, stream_.get());
  const double general_time =
      time_on_device(gpu_, stream_.get(), 1, [&] { calls.back().second->enqueue(queue, trial.reference); }).front();
  const Tactic* best = calls.back().first;
  double best_time = std::numeric_limits<double>::infinity();
  int launches = 0;
  std::string report;
  for (const auto& [tactic, call] : calls) {
    if (tactic == calls.back().first && general_time > 3 * best_time + 0.1) break;
    try {
      poison_outputs(group, trial.launches.front(), stream_.get());
      call->enqueue(queue, trial.launches.front());
      if (const double error = relative_error(group, trial); !(error <= tolerance_for(group))) {
        log_message(LogLevel::kWarning,
                    fmt::format("dropped the tactic \"{}\" for {}: it differs from the general path by {:.3g}",
                                tactic->name(), describe(group), error));
        continue;
      }
      if (launches == 0) launches = std::clamp(static_cast<int>(0.6 / time(*call, trial, 1)), 2, kLaunches);
      const double milliseconds = time(*call, trial, launches);
      report += fmt::format("\n  {:9.2f} us  {}", milliseconds * 1e3, tactic->name());
      if (milliseconds < best_time) std::tie(best, best_time) = std::pair(tactic, milliseconds);
    } catch (const Error& error) {
      // A fault in a kernel ends the context, and nothing can be run after it.
      expect(driver().cuStreamSynchronize(stream_.get()),
             fmt::format("run \"{}\" for {}", tactic->name(), describe(group)));
      log_unusable(*tactic, error);
    }
  }
  log_message(LogLevel::kDebug, fmt::format("timed {}:{}", describe(group), report));
  return *best;
}

}  // namespace camshaft::cuda
