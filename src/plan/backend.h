// What a device provides. The planner and executor know nothing else about it.
#pragma once

#include <camshaft/tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/kernel_group.h"
#include "plan/options.h"

namespace camshaft {

/// Every address that a kernel gets is a multiple of this. Memory that the planner lays out is aligned to 256.
inline constexpr size_t kKernelAlignment = 16;

/// A kernel at one concrete shape. Immutable and shared between streams. Each back end adds the way to run it.
class Launch {
 public:
  virtual ~Launch() = default;
  /// Scratch memory, which holds nothing from one run to the next.
  virtual size_t workspace_bytes() const { return 0; }
  /// The tactic, for people.
  virtual std::string description() const = 0;
};

/// A kernel group, ready to run at any shape. Thread-safe. It holds the group's constant inputs itself, in whatever
/// form and memory suit it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Not called when every output is empty. Inputs may be.
  virtual std::shared_ptr<const Launch> prepare(const Bindings& bindings) const = 0;
  /// The tactic that it tries first, for people. Empty if that is not known before the shape is.
  virtual std::string likeliest_tactic() const { return {}; }
};

/// A position in one of the blocks of memory that Schedule::run is given.
struct Address {
  int block = 0;
  size_t offset_bytes = 0;

  bool operator==(const Address&) const = default;
};

/// One launch, with its memory. No element of an output is one of an input or of another output, but spaced
/// values may lie in each other's gaps.
struct Step {
  std::shared_ptr<const Launch> launch;
  /// One for each of the group's inputs. Those of constants mean nothing.
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address workspace;
  /// The earlier steps that must end before this one starts, for its data or for the memory that it reuses.
  std::vector<int> after;
};

/// Steps that run with no host work between them, on the stream that made the schedule.
class Schedule {
 public:
  virtual ~Schedule() = default;
  /// Enqueues the steps. Block 0 is the arena, which seldom moves. The others may differ at every call.
  virtual void run(std::span<void* const> blocks) = 0;
  /// Says that many runs are likely to follow, so that it pays to make them cheaper.
  virtual void expect_repeats() {}
  /// Takes over what `earlier`, the same segment at another shape, has built to be cheap, if it can adapt that.
  virtual bool take_over(Schedule& /*earlier*/) { return false; }
  /// Runs them `repeats` times, waits, and gives each step's typical time in milliseconds.
  virtual std::vector<double> profile(std::span<void* const> blocks, int repeats) = 0;
};

/// An ordered queue of work, used by one thread at a time. It outlives its schedules.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual std::unique_ptr<Schedule> make_schedule(std::vector<Step> steps) = 0;

  /// Sends later work to the caller's own stream (a cudaStream_t, where null is the default stream), after all the
  /// work enqueued so far. Until this is called, the stream is a private one.
  virtual void attach(void* /*native_stream*/) {}
  /// The cudaStream_t that work now goes to.
  virtual void* native_handle() const { return nullptr; }
  /// Differs for any two native streams, even those that have one handle.
  virtual uint64_t identity() const { return reinterpret_cast<uintptr_t>(native_handle()); }
  /// Makes another native stream wait for the work enqueued so far. Any thread may call it, at any time.
  virtual void release_to(void* /*native_stream*/) {}

  /// Numbers the graph that the caller is capturing from the native stream, if there is one. Work is then not run but
  /// recorded, to be replayed at any time and on any stream.
  virtual std::optional<uint64_t> capture_id() const { return std::nullopt; }
  /// Has that graph, if there is one, hold `resource` for as long as it can be replayed.
  virtual void keep_for_replays(std::shared_ptr<const void> /*resource*/) {}

  /// `host` may be reused once end_uploads() or synchronize() has returned.
  virtual void begin_upload(void* device, const void* host, size_t bytes) = 0;
  virtual void end_uploads() {}
  void upload(void* device, const void* host, size_t bytes) {
    begin_upload(device, host, bytes);
    end_uploads();
  }
  /// On return, `host` holds the data.
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;

  /// Calls `enqueue`, a plugin's code that puts work on native_handle(), with the device's context current.
  virtual void enqueue_foreign(const std::function<void()>& enqueue) { enqueue(); }

  virtual void synchronize() = 0;
  /// Throws, once, if work that has ended met an index out of range. It does not wait.
  virtual void check_faults() = 0;
  /// Milliseconds on the device for each of `repeats` calls of `enqueue`.
  virtual std::vector<double> time(const std::function<void()>& enqueue, int repeats) = 0;
};

/// The most that a device can do in a second.
struct PeakRates {
  double bytes = 0;
  double float32_flops = 0;
  double tf32_flops = 0;
  double half_flops = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual Device device() const = 0;
  /// Such as "NVIDIA H100 80GB HBM3".
  virtual std::string device_name() const = 0;
  /// What its plans are made for: the device, or any of its architecture.
  virtual std::string planned_device() const { return device_name(); }
  /// If `planned_device` stands for any device of this one's architecture, plans from now on as for that, so as to find
  /// the plans that were made with no device. It is called before anything is lowered.
  virtual void adopt_plans_for(std::string_view /*planned_device*/) {}
  virtual std::optional<PeakRates> peak_rates() const { return std::nullopt; }
  /// The memory that all its kernels' constants now take, if it keeps count.
  virtual std::optional<size_t> weight_bytes() const { return std::nullopt; }

  /// Rewrites a copy of the portable graph, regions included, for this device. It expands the composites that the back
  /// end does not claim. Afterwards the back end can run every node but control flow, read_dim, call, random_key and
  /// work on strings, which the executor runs apart.
  virtual void lower(Graph& graph, const PlanOptions& options) const = 0;
  virtual const FusionRules& fusion_rules(const PlanOptions& options) const = 0;
  /// One kernel for each group. The groups and their graphs outlive the kernels. Equal constants share device memory,
  /// across calls too.
  virtual std::vector<std::unique_ptr<Kernel>> compile(std::span<const KernelGroup* const> groups,
                                                       const PlanOptions& options) = 0;

  /// Device memory, aligned to 256 bytes. Releasing it waits for any work that uses it, and may outlive the back end.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// The same, but the host can read and write it too, at the same address.
  virtual std::shared_ptr<void> allocate_mapped(size_t bytes) { return allocate(bytes); }
  virtual std::unique_ptr<Stream> make_stream() = 0;
};

/// What the CUDA module exports, as `extern "C" const CudaModule* camshaft_cuda_module()`.
struct CudaModule {
  struct Finding {
    std::string subject;  ///< Such as "driver", "GPU 0" or "cuDNN".
    std::string found;
    std::string remedy;  ///< Empty if all is well.
  };
  // These three fail with what is missing and what to install. Only the last makes a context, which takes memory on the
  // card, and so only it can find the card busy.
  int (*count_gpus)();
  std::string (*usable_name)(int device_index);
  std::shared_ptr<Backend> (*open)(int device_index);
  /// The driver, GPUs and libraries. It never fails.
  std::vector<Finding> (*examine)();
  /// A back end that needs NVRTC but no driver. It lowers, and compiles each group's likeliest tactic for an
  /// architecture such as 90, into the plan cache. It cannot run anything. Fails with the architectures that it knows.
  std::shared_ptr<Backend> (*open_offline)(int architecture);
};

}  // namespace camshaft
