#include <cstring>
#include <functional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/typed_maps.h"
#include "base/dtypes.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

/// Consecutive updates that go to equally spaced runs of elements, which do not overlap.
struct Patch {
  int64_t position;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  int64_t step;  ///< Within a run.

  /// Takes in the next run, if that goes on as the others do.
  bool extend(const Patch& run) {
    if (run.columns != columns || run.step != step || columns == 1 ||
        (rows == 1 ? run.position < position + columns * step : run.position != position + rows * pitch)) {
      return false;
    }
    if (rows++ == 1) pitch = run.position - position;
    return true;
  }
};

/// The least that a patch must hold, on average, to repay its call.
constexpr int64_t kLeastPatchElements = 16;

/// Updates that meet the same element apply in row-major order, so threads divide only the axes that are not indexed.
class Scatter final : public Tactic {
 public:
  explicit Scatter(Site& site)
      : anchor_(site.anchor()),
        replaces_(combiner_of(anchor_) == Combiner::kReplace),
        dtype_(replaces_ ? anchor_.result().dtype() : compute_type(anchor_.result().dtype())),
        element_bytes_(static_cast<int64_t>(size_of(dtype_))),
        shape_(site.shape_of(anchor_.operand(0))),
        axis_(axis_of(anchor_)),
        split_(split_at(shape_, axis_, anchor_.operand_count() - 2)),
        update_count_(site.count_of(anchor_.operand(2))),
        columns_(Partition::even(split_.inner, 4096)),
        base_(site, anchor_.operand(0), dtype_),
        updates_(site, anchor_.operand(1), dtype_),
        result_(site, dtype_),
        positions_(site.reserve(update_count_, DType::kInt64)),
        most_patches_(split_.inner == 1 && split_.outer > 1 ? update_count_ / kLeastPatchElements : 0),
        patches_(site.reserve_for<Patch>(most_patches_)),
        threads_(site.threads()) {
    if (!replaces_) combine_ = combining_function(combiner_of(anchor_), dtype_);
    for (int i = 2; i < anchor_.operand_count(); ++i) indices_.emplace_back(site, anchor_.operand(i), DType::kInt64);
  }

  void run(const Frame& frame) const override {
    void* const out = result_.target(frame);
    const void* const base = base_.read_all(frame, threads_, out);
    if (base != out) std::memcpy(out, base, split_.outer * split_.extent * split_.inner * element_bytes_);
    const int64_t* const positions = find_positions(frame);
    const void* const updates = updates_.get(frame);

    const std::span<const Patch> patches = find_patches(frame, positions);

    const int threads = threads_for(split_.outer * update_count_ * (split_.inner + 16), threads_);
    run_tasks(threads, split_.outer * columns_.count(), [&](int64_t task, int) {
      const int64_t slice = task / columns_.count();
      const Range columns = columns_[task % columns_.count()];
      if (split_.inner == 1) {
        void* const line = advance(out, slice * split_.extent * element_bytes_);
        const void* const own = advance(updates, slice * update_count_ * element_bytes_);
        if (!patches.empty()) return scatter_patches(line, own, patches);
        if (replaces_ || is_float(dtype_)) return scatter_elements(line, own, positions);
      }
      const auto offset_of = [&](int64_t row) { return (row * split_.inner + columns.first) * element_bytes_; };
      for (int64_t i = 0; i < update_count_; ++i) {
        if (positions[i] < 0) continue;
        void* const to = advance(out, offset_of(slice * split_.extent + positions[i]));
        const void* const from = advance(updates, offset_of(slice * update_count_ + i));
        if (replaces_) {
          std::memcpy(to, from, columns.count * element_bytes_);
        } else {
          map_row(combine_, to, columns.count, to, from);
        }
      }
    });
    result_.finish(frame);
  }

  std::string description() const override { return "scatter"; }

 private:
  /// For rows of one element, which a call for each would swamp.
  void scatter_elements(void* out, const void* updates, const int64_t* positions) const {
    const auto apply = [&, count = update_count_]<class T>(T, const auto& merge) {
      for (int64_t i = 0; i < count; ++i) {
        if (positions[i] < 0) continue;
        T& element = static_cast<T*>(out)[positions[i]];
        element = merge(element, static_cast<const T*>(updates)[i]);
      }
    };
    const Combiner combiner = combiner_of(anchor_);
    if (replaces_)
      return visit_bytes(element_bytes_, [&](auto zero) { apply(zero, [](auto, auto next) { return next; }); });
    const auto merge_floats = [&]<class T>(T zero) {
      if (combiner == Combiner::kSum) return apply(zero, std::plus());
      apply(zero, [=](T so_far, T next) { return combine(combiner, so_far, next); });
    };
    dtype_ == DType::kFloat32 ? merge_floats(0.0F) : merge_floats(0.0);
  }

  void scatter_patches(void* out, const void* updates, std::span<const Patch> patches) const {
    for (const Patch& patch : patches) {
      patch.step == 1 ? scatter_dense_patch(out, updates, patch)
                      : add_strided_patch(static_cast<float*>(out), static_cast<const float*>(updates), patch);
      updates = advance(updates, patch.rows * patch.columns * element_bytes_);
    }
  }

  void scatter_dense_patch(void* out, const void* updates, const Patch& patch) const {
    const auto [position, pitch, rows, columns, step] = patch;
    // The rows' ends go apart. Reading a row just after a masked store near it would stall.
    const int64_t whole = columns - columns % 16;
    for (const Range part : {Range{0, whole}, Range{whole, columns - whole}}) {
      if (part.count == 0) continue;
      const TileTarget target{advance(out, (position + part.first) * element_bytes_), pitch, rows, part.count};
      const TileView operands[] = {{target.data, pitch}, {advance(updates, part.first * element_bytes_), columns}};
      replaces_ ? copy_function(element_bytes_)(target, operands + 1) : combine_(target, operands);
    }
  }

  static void add_strided_patch(float* out, const float* updates, const Patch patch) {
    for (int64_t row = 0; row < patch.rows; ++row, updates += patch.columns) {
      float* const line = out + patch.position + row * patch.pitch;
#pragma GCC unroll 4
      for (int64_t column = 0; column < patch.columns; ++column) line[column * patch.step] += updates[column];
    }
  }

  /// All the updates, in order, or nothing if the patches would be too small to be worth it.
  std::span<const Patch> find_patches(const Frame& frame, const int64_t* positions) const {
    auto* const patches = patches_.in<Patch>(frame);
    if (most_patches_ == 0) return {};
    const bool adds_floats = dtype_ == DType::kFloat32 && combiner_of(anchor_) == Combiner::kSum;
    int64_t count = 0;
    for (int64_t i = 0, length = 1; i < update_count_; i += length) {
      const int64_t step =
          adds_floats && i + 1 < update_count_ ? std::max<int64_t>(positions[i + 1] - positions[i], 1) : 1;
      for (length = 1; i + length < update_count_ && positions[i + length] == positions[i] + length * step;) ++length;
      if (positions[i] < 0) return {};
      const Patch run{positions[i], length * step, 1, length, step};
      if (count > 0 && patches[count - 1].extend(run)) continue;
      if (count == most_patches_) return {};
      patches[count++] = run;
    }
    return {patches, static_cast<size_t>(count)};
  }

  /// Each update's row-major position within the indexed axes, or -1 if it lies outside.
  const int64_t* find_positions(const Frame& frame) const {
    auto* const positions = positions_.in<int64_t>(frame);
    if (indices_.size() == 1) {
      const auto* const given = indices_[0].get<int64_t>(frame);
      if (are_in_range(given, update_count_, split_.extent)) return given;
    }
    std::fill_n(positions, update_count_, 0);
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      const int64_t extent = shape_[axis_ + axis];
      const auto* const given = indices_[axis].get<int64_t>(frame);
      for (int64_t i = 0, count = update_count_; i < count; ++i) {
        const auto position = frame.faults->wrap(anchor_, given[i], extent);
        positions[i] = position && positions[i] >= 0 ? positions[i] * extent + *position : -1;
      }
    }
    return positions;
  }

  const Node& anchor_;
  bool replaces_;
  DType dtype_;
  int64_t element_bytes_;
  Ints shape_;
  int axis_;
  AxisSplit split_;
  int64_t update_count_;
  Partition columns_;
  Reader base_;
  DenseOperand updates_;
  std::vector<DenseOperand> indices_;
  DenseResult result_;
  Scratch positions_;
  int64_t most_patches_;
  Scratch patches_;
  MapFunction combine_;
  int threads_;
};

}  // namespace

TacticPtr make_scatter(Site& site) { return std::make_unique<Scatter>(site); }

}  // namespace camshaft::cpu
