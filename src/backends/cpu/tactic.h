// What every CPU kernel is written against: a Site while it is prepared, and a Frame while it runs.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/group_analyses.h"
#include "backends/cpu/memory.h"
#include "plan/backend.h"

namespace camshaft::cpu {

/// The first index out of range that a stream's kernels have met.
class Faults {
 public:
  /// Thread-safe.
  void report(const Node& node, int64_t index, int64_t extent);
  /// `index` counted from the front, or nothing and a report if it is out of range.
  std::optional<int64_t> wrap(const Node& node, int64_t index, int64_t extent) {
    if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
    report(node, index, extent);
    return std::nullopt;
  }
  /// Throws what was reported, and forgets it.
  void raise();

 private:
  std::atomic<bool> reported_ = false;
  OriginRef origin_;
  int64_t index_ = 0;
  int64_t extent_ = 0;
};

/// The memory of one run of one kernel group.
struct Frame {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  void* workspace = nullptr;
  Faults* faults = nullptr;
};

/// A part of the workspace, or one such part for each thread.
struct Scratch {
  int64_t offset_bytes = 0;
  int64_t thread_bytes = 0;

  template <class T = void>
  T* in(const Frame& frame, int thread = 0) const {
    return static_cast<T*>(advance(frame.workspace, offset_bytes + thread * thread_bytes));
  }
};

/// One way to run a kernel group at one shape. Immutable.
class Tactic {
 public:
  virtual ~Tactic() = default;
  virtual void run(const Frame& frame) const = 0;
  virtual std::string description() const = 0;
  /// Whether it opens parallel regions itself, and so must run outside with_team().
  virtual bool brings_own_threads() const { return false; }
};

/// A kernel group at one shape, and the resources that its tactic takes.
class Site {
 public:
  Site(const KernelGroup& group, GroupAnalyses& analyses, const Bindings& bindings, int threads, PackedWeights& weights)
      : group_(group), analyses_(analyses), bindings_(bindings), threads_(threads), weights_(weights) {}

  const KernelGroup& group() const { return group_; }
  GroupAnalyses& analyses() const { return analyses_; }
  const Node& anchor() const { return *group_.anchor; }
  const Bindings& bindings() const { return bindings_; }
  int threads() const { return threads_; }

  Ints shape_of(Value value) const { return bindings_.evaluate(value.dims()); }
  int64_t count_of(Value value) const { return element_count(shape_of(value)); }
  /// Where `value` is among the group's inputs, if it is one.
  std::optional<int> slot_of(Value value) const;

  /// Room for `count` elements, for each of `threads`.
  Scratch reserve(int64_t count, DType dtype, int threads = 1);
  template <class T>
  Scratch reserve_for(int64_t count, int threads = 1) {
    return reserve(count * int64_t{sizeof(T)}, DType::kUInt8, threads);
  }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  /// As PackedWeights::find_or_pack. The memory lasts as long as the kernel.
  const void* packed(const Tensor& constant, const std::string& layout, size_t bytes,
                     const std::function<void(void*)>& pack);
  const std::vector<std::shared_ptr<const void>>& packed_weights() const { return packed_; }

 private:
  const KernelGroup& group_;
  GroupAnalyses& analyses_;
  const Bindings& bindings_;
  int threads_;
  PackedWeights& weights_;
  int64_t workspace_bytes_ = 0;
  std::vector<std::shared_ptr<const void>> packed_;
};

/// A tactic, with the addresses of its group's constants.
struct CpuLaunch final : Launch {
  std::unique_ptr<const Tactic> tactic;
  /// One for each input: a constant, or null.
  std::vector<const Tensor*> constants;
  size_t workspace = 0;
  /// The back end's threads, or 1 if the step is too small to be likely to use them.
  int threads = 1;

  size_t workspace_bytes() const override { return workspace; }
  std::string description() const override { return tactic->description(); }
};

/// A shape as [outer, extent, inner] around some adjacent axes.
struct AxisSplit {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;
};
AxisSplit split_at(const Ints& shape, int first_axis, int axis_count = 1);

/// The sum of index * stride for the element at a row-major position of `shape`. Further strides are ignored.
int64_t offset_at(int64_t position, const Ints& shape, const Ints& strides);

}  // namespace camshaft::cpu
