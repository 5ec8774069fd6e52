#include <cstring>
#include <functional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/typed_maps.h"
#include "base/dtypes.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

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

    const int threads = threads_for(split_.outer * update_count_ * (split_.inner + 16), threads_);
    run_tasks(threads, split_.outer * columns_.count(), [&](int64_t task, int) {
      const int64_t slice = task / columns_.count();
      const Range columns = columns_[task % columns_.count()];
      if (split_.inner == 1 && (replaces_ || dtype_ == DType::kFloat32)) {
        return scatter_elements(advance(out, slice * split_.extent * element_bytes_),
                                advance(updates, slice * update_count_ * element_bytes_), positions);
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
    if (combiner == Combiner::kSum) return apply(0.0F, std::plus());
    apply(0.0F, [=](float so_far, float next) { return combine(combiner, so_far, next); });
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
  MapFunction combine_;
  int threads_;
};

}  // namespace

TacticPtr make_scatter(Site& site) { return std::make_unique<Scatter>(site); }

}  // namespace camshaft::cpu
