#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/arranger.h"
#include "backends/cuda/compiler.h"
#include "backends/cuda/gpu.h"
#include "plan/kernel_group.h"

namespace camshaft::cuda {

/// Where a kernel reports an index out of range. kernels/indexing.cuh has its twin.
struct Fault {
  CUdeviceptr word = 0;
  int first_site = 0;
};

/// Device addresses for a group's inputs and outputs, in their order.
struct Buffers {
  std::vector<CUdeviceptr> inputs;
  std::vector<CUdeviceptr> outputs;
  CUdeviceptr workspace = 0;
  Fault fault;
};

/// Where calls put their work. The GPU's context is current.
class Queue {
 public:
  Queue(const Gpu& gpu, CUstream stream)
      : stream_(stream), overlaps_launches_(gpu.target().features().overlaps_launches), arranger_(gpu.target()) {}
  virtual ~Queue() = default;

  /// From now on, each kernel starts only when the one before it has ended.
  void stop_overlapping() { overlaps_launches_ = false; }

  /// For libraries.
  virtual CUstream stream() {
    arranger_.note_library_call();
    return stream_;
  }
  Arranger& arranger() { return arranger_; }
  /// For our kernels, which all call wait_for_predecessor(), so that each may start while the one before it ends.
  virtual void launch(CUfunction function, const LaunchShape& shape, void** arguments);

 protected:
  bool overlaps_launches() const { return overlaps_launches_; }

 private:
  CUstream stream_;
  bool overlaps_launches_;
  Arranger arranger_;
};

/// A tactic at one concrete shape. Immutable and thread-safe.
class TacticCall {
 public:
  virtual ~TacticCall() = default;
  virtual size_t workspace_bytes() const { return 0; }
  /// Whether it launches through Queue::stream(), so that a graph can get its kernels only by recording that.
  virtual bool uses_library() const { return false; }
  virtual void enqueue(Queue& queue, const Buffers& buffers) const = 0;
  /// Has `cache` keep whatever a library was slow to work out.
  virtual void save(PlanCache& /*cache*/) const {}
};

using DeviceFunctions = std::vector<std::shared_ptr<DeviceFunction>>;

/// One way to run a group. Making one is cheap, and touches neither the GPU nor any library.
class Tactic {
 public:
  virtual ~Tactic() = default;
  /// Whether it is meant for only some of the group's usual shapes.
  virtual bool has_conditions() const { return false; }
  /// Unique among the group's tactics, and stable: the plan cache records the choice by it.
  virtual std::string name() const = 0;
  /// Tactics of one kind differ only in their settings, and come in order of promise.
  virtual std::string kind() const {
    const std::string whole = name();
    return whole.substr(0, whole.find(' '));
  }
  /// What it needs compiled.
  virtual DeviceFunctions functions() const { return {}; }
  /// Null if it cannot run this shape.
  virtual std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& cache) const = 0;

  /// Its settings are harder to rank than a library's, so as many are timed as of the likeliest kind.
  bool is_searched_widely = false;
};

using Tactics = std::vector<std::unique_ptr<Tactic>>;

/// The most tactics of one kind. Lower efforts time fewer of them.
inline constexpr int kMostOfOneKind = 10;

/// CAMSHAFT_SKIP_TACTICS lists words, with commas between. A tactic whose name has one of them is left out.
std::string_view skipped_words();
bool is_skipped(const Tactic& tactic);

/// Appends `tactic`, unless it is null or has the name of an earlier one.
void add_unique(Tactics& tactics, std::unique_ptr<Tactic> tactic);

/// Says, once for each cause, that a tactic has been passed over: a library is missing, say.
void log_unusable(const Tactic& tactic, const Error& error);
/// The group's main node and shapes, for the log.
std::string describe(const KernelGroup& group);

/// The position of `input` among the group's inputs.
int slot_of(const KernelGroup& group, Value input);

/// The nodes of a group that check indices, in the order of their numbers from Fault::first_site.
std::vector<const Node*> fault_sites_of(const KernelGroup& group);

/// A stand-in for a size that is not known yet, to choose block shapes by.
int64_t typical_value(const Dim& size);

}  // namespace camshaft::cuda
