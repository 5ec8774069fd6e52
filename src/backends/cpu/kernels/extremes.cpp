// ArgMax and ArgMin.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reduction_layout.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"
#include "base/axis_range.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kLeastColumns = 16;
constexpr int64_t kLongestShortSearch = 8;

/// The position of each row's first extreme. T holds every value of the operand's type.
template <class T>
class FindExtreme final : public Tactic {
 public:
  FindExtreme(Site& site, const ReductionLayout& layout)
      : finds_largest_(combiner_of(site.anchor()) == Combiner::kArgMax),
        length_(layout.split.extent),
        rows_{layout.split.outer, std::max<int64_t>(kReductionTaskElements / std::max<int64_t>(length_, 1), 1)},
        pieces_{length_, kReductionTaskElements},
        reader_(site, site.anchor().operand(0), kDTypeOf<T>, layout.permutation),
        result_(site, DType::kInt64),
        threads_(threads_for(2 * rows_.total * length_, site.threads())),
        buffer_(site.reserve(reader_.is_in_place() ? 0 : rows_[0].count * pieces_[0].count, kDTypeOf<T>, threads_)) {}

  void run(const Frame& frame) const override {
    auto* const positions = result_.target<int64_t>(frame);
    run_tasks(threads_, rows_.count(), [&](int64_t task, int thread) {
      const Range rows = rows_[task];
      std::fill_n(positions + rows.first, rows.count, 0);
      T best{};  // A task has several rows or several pieces, never both.
      for (int64_t i = 0; i < pieces_.count(); ++i) {
        const Range piece = pieces_[i];
        const Range range{rows.first * length_ + piece.first, rows.count * piece.count};
        const auto* values = static_cast<const T*>(reader_.read(frame, range, buffer_.in(frame, thread)));
        for (int64_t row = rows.first; row < rows.end(); ++row, values += piece.count) {
          const int64_t found = find(values, piece.count);
          if (i > 0 && !beats(values[found], best)) continue;
          best = values[found];
          positions[row] = piece.first + found;
        }
      }
    });
    result_.finish(frame);
  }

  std::string description() const override { return "search for extremes"; }

 private:
  /// The first NaN is the extreme.
  bool beats(T value, T best) const {
    return !is_not_a_number(best) && (is_not_a_number(value) || (finds_largest_ ? value > best : value < best));
  }

  int64_t find(const T* values, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      if (count > 4) return row_kernels().first_extreme(values, count, finds_largest_);
    }
    int64_t found = 0;
    T best = values[0];
    for (int64_t i = 1; i < count; ++i) {
      if (beats(values[i], best)) best = values[found = i];
    }
    return found;
  }

  bool finds_largest_;
  int64_t length_;
  Partition rows_;
  Partition pieces_;
  Reader reader_;
  DenseResult result_;
  int threads_;
  Scratch buffer_;
};

/// The same down the columns of floats, as for each pixel's class.
class FindColumnExtremes final : public Tactic {
 public:
  FindColumnExtremes(Site& site, const ReductionLayout& layout)
      : finds_largest_(combiner_of(site.anchor()) == Combiner::kArgMax),
        split_(layout.split),
        columns_(Partition::even(split_.inner, kSlabColumns, 16)),
        reader_(site, site.anchor().operand(0), DType::kFloat32, layout.permutation),
        result_(site, DType::kInt64),
        threads_(threads_for(site.count_of(site.anchor().operand(0)), site.threads())) {}

  void run(const Frame& frame) const override {
    run_tasks(threads_, split_.outer * columns_.count(), [&](int64_t task, int) {
      const int64_t slice = task / columns_.count();
      const Range columns = columns_[task % columns_.count()];
      float buffer[kSlabColumns];
      float extremes[kSlabColumns];
      int32_t positions[kSlabColumns] = {};
      for (int32_t row = 0; row < split_.extent; ++row) {
        const Range range{(slice * split_.extent + row) * split_.inner + columns.first, columns.count};
        const auto* const values = static_cast<const float*>(reader_.read(frame, range, buffer));
        if (row == 0) std::copy_n(values, columns.count, extremes);
        row_kernels().track_extremes(values, columns.count, finds_largest_, row, extremes, positions);
      }
      std::copy_n(positions, columns.count, result_.target<int64_t>(frame) + slice * split_.inner + columns.first);
    });
    result_.finish(frame);
  }

  std::string description() const override { return "search down columns"; }

 private:
  bool finds_largest_;
  AxisSplit split_;
  Partition columns_;
  Reader reader_;
  DenseResult result_;
  int threads_;
};

/// With the searched axis outermost, many short searches make a few long rows.
ReductionLayout searched_axis_first(const Site& site, const AxisSplit& split) {
  const Ints& axes = site.anchor().attributes().ints("axes");
  Ints order = axis_range(0, site.anchor().operand(0).rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return {order, {1, split.extent, split.outer * split.inner}};
}

}  // namespace

TacticPtr make_extreme_search(Site& site) {
  const auto make = [&]<class T>(T) -> TacticPtr {
    return std::make_unique<FindExtreme<T>>(site, reduction_layout(site, true));
  };
  const DType dtype = site.anchor().operand(0).dtype();
  if (compute_type(dtype) != DType::kFloat32) return visit_accumulator(dtype, make);
  ReductionLayout layout = reduction_layout(site, false);
  if (layout.split.inner < kLeastColumns && layout.split.extent <= kLongestShortSearch)
    layout = searched_axis_first(site, layout.split);
  if (layout.split.inner < kLeastColumns || !std::in_range<int32_t>(layout.split.extent)) return make(float{});
  return std::make_unique<FindColumnExtremes>(site, layout);
}

}  // namespace camshaft::cpu
