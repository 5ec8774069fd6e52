#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reduction_layout.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"
#include "base/axis_range.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

/// Merges by halves, which keeps float sums accurate and makes every step a vector operation on a tile. An axis too
/// long for one task takes several sweeps, whose shapes do not depend on the number of threads.
class Reduce final : public Tactic {
 public:
  Reduce(Site& site, const ReductionLayout& layout)
      : combiner_(combiner_of(site.anchor())),
        dtype_(working_type(site.anchor())),
        element_bytes_(static_cast<int64_t>(size_of(dtype_))),
        split_(layout.split),
        reader_(site, site.anchor().operand(0), dtype_, layout.permutation),
        result_(site, dtype_),
        combine_(combining_function(combiner_, dtype_)),
        add_four_(combine_ == map_function(ScalarFunction::kAdd, DType::kFloat32) ? vector_sum_of_four() : nullptr),
        copy_(copy_function(element_bytes_)),
        divide_(map_function(ScalarFunction::kDiv, dtype_)),
        identity_(identity_bits(combiner_, dtype_)),
        threads_(threads_for(site.count_of(site.anchor().operand(0)), site.threads())),
        columns_(Partition::even(split_.inner, kSlabColumns)),
        task_rows_(kReductionTaskElements / columns_.size / 4 * 4) {
    convert_elements({DType::kInt64, &split_.extent}, {dtype_, &divisor_}, 1);
    const int64_t block_elements = std::min(kReductionTaskElements, split_.outer * split_.extent * split_.inner);
    buffer_ = site.reserve(block_elements, dtype_, threads_);
    if (split_.inner == 1) transposed_ = site.reserve(block_elements, dtype_, threads_);
    for (int64_t extent = split_.extent; extent > task_rows_;) {
      extent = divide_up(extent, task_rows_);
      partials_.push_back(site.reserve(split_.outer * extent * split_.inner, dtype_));
    }
  }

  void run(const Frame& frame) const override {
    const TileTarget totals{result_.target(frame), 0, 1, split_.outer * split_.inner};
    if (split_.extent == 0) {
      fill_tile(totals, &identity_, element_bytes_);
    } else {
      Sweep sweep{nullptr, split_.extent, nullptr};
      for (const Scratch& partial : partials_) {
        run_sweep(frame, {sweep.source, sweep.extent, partial.in(frame)});
        sweep = {partial.in(frame), divide_up(sweep.extent, task_rows_), nullptr};
      }
      run_sweep(frame, {sweep.source, sweep.extent, totals.data});
    }
    if (combiner_ == Combiner::kMean) {
      const TileView operands[] = {{totals.data}, {&divisor_, 0, 0}};
      divide_(totals, operands);
    }
    result_.finish(frame);
  }

  std::string description() const override { return split_.inner == 1 ? "row reduction" : "column reduction"; }

 private:
  /// From [outer, extent, inner] to [outer, extent / task rows, inner]. A null source is the operand.
  struct Sweep {
    const void* source;
    int64_t extent;
    void* target;
  };

  static DType working_type(const Node& node) {
    const DType dtype = node.operand(0).dtype();
    // The mean of narrow integers fits their type even when the sum does not.
    if (combiner_of(node) == Combiner::kMean && is_integer(dtype) && dtype != DType::kUInt64) return DType::kInt64;
    return compute_type(dtype);
  }

  void run_sweep(const Frame& frame, const Sweep& sweep) const {
    const Partition rows{sweep.extent, task_rows_};
    const bool takes_whole_slices = rows.count() == 1 && columns_.count() == 1;
    const Partition outers{split_.outer, takes_whole_slices ? task_rows_ / sweep.extent : 1};
    const int64_t tasks = outers.count() * rows.count() * columns_.count();
    run_tasks(sweep.source == nullptr ? threads_ : 1, tasks, [&](int64_t task, int thread) {
      const Range columns = columns_[task % columns_.count()];
      const int64_t piece = task / columns_.count() % rows.count();
      const Range slices = outers[task / columns_.count() / rows.count()];
      const int64_t first = (slices.first * sweep.extent + rows[piece].first) * split_.inner + columns.first;
      void* const buffer = buffer_.in(frame, thread);
      AxisSplit shape{slices.count, rows[piece].count, columns.count};
      const void* const block = columns.count == split_.inner
                                    ? read(frame, sweep, {first, shape.outer * shape.extent * shape.inner}, buffer)
                                    : read_slab(frame, sweep, first, shape, buffer);
      const int64_t position = (slices.first * rows.count() + piece) * split_.inner + columns.first;
      fold(block, shape, buffer, transposed_.in(frame, thread), element(sweep.target, position));
    });
  }

  const void* read(const Frame& frame, const Sweep& sweep, Range range, void* buffer) const {
    return sweep.source != nullptr ? element(sweep.source, range.first) : reader_.read(frame, range, buffer);
  }

  /// Makes dense rows of some of the columns. It merges their halves on the way, and `shape` is left with the rest.
  const void* read_slab(const Frame& frame, const Sweep& sweep, int64_t first, AxisSplit& shape, void* buffer) const {
    const auto read_row = [&](int64_t row) {
      return read(frame, sweep, {first + row * split_.inner, shape.inner}, element(buffer, row * shape.inner));
    };
    const int64_t pairs = shape.extent / 2;
    shape.extent -= pairs;
    for (int64_t row = 0; row < shape.extent; ++row) {
      void* const into = element(buffer, row * shape.inner);
      const void* const values = read_row(row);
      if (row < pairs) {
        map_row(combine_, into, shape.inner, values, read_row(row + shape.extent));
      } else if (values != into) {
        map_row(copy_, into, shape.inner, values);
      }
    }
    return buffer;
  }

  /// For rows of over a vector that lose nothing without halving: extremes do not round, and short sums little.
  bool fold_in_registers(const float* block, int64_t rows, int64_t length, float* totals) const {
    constexpr int64_t kLongestSum = 4096;
    if (length <= 16) return false;
    if (combiner_ == Combiner::kMin || combiner_ == Combiner::kMax) {
      row_kernels().row_extremes(block, rows, length, combiner_ == Combiner::kMax, totals);
      return true;
    }
    if (combiner_ == Combiner::kProduct || length > kLongestSum) return false;
    row_kernels().row_sums(block, rows, length, totals);
    return true;
  }

  /// `buffer` has the block's size, and may be the block.
  void fold(const void* block, AxisSplit shape, void* buffer, void* transposed, void* totals) const {
    const int64_t pitch = shape.extent * shape.inner;
    if (shape.inner == 1 && shape.extent >= 64 && dtype_ == DType::kInt32 && combiner_ == Combiner::kSum) {
      return row_kernels().integer_row_sums(static_cast<const uint32_t*>(block), shape.outer, shape.extent,
                                            static_cast<uint32_t*>(totals));
    }
    if (shape.inner == 1 && dtype_ == DType::kFloat32 &&
        fold_in_registers(static_cast<const float*>(block), shape.outer, shape.extent, static_cast<float*>(totals))) {
      return;
    }
    for (int64_t rows = shape.extent; rows > 1; block = buffer) {
      // What is left of many rows fills vectors only once it is transposed.
      if (split_.inner == 1 && rows <= 16 && shape.outer >= 8) {
        const TileView columns{block, 1, pitch};
        copy_({transposed, shape.outer, rows, shape.outer}, &columns);
        return fold(transposed, {1, rows, shape.outer}, transposed, nullptr, totals);
      }
      const int64_t ways = rows >= 4 && add_four_ != nullptr ? 4 : 2;
      const int64_t merged = rows / ways;
      rows -= (ways - 1) * merged;
      TileView parts[4] = {{block, pitch}};
      for (int64_t i = 1; i < ways; ++i) parts[i] = {element(block, (rows + (i - 1) * merged) * shape.inner), pitch};
      const TileTarget target = rows == 1 ? TileTarget{totals, shape.inner, shape.outer, shape.inner}
                                          : TileTarget{buffer, pitch, shape.outer, merged * shape.inner};
      ways == 4 ? add_four_(target, parts) : combine_(target, parts);
      if (rows == 1) return;
      if (rows > merged && block != buffer) {
        const TileView middle{element(block, merged * shape.inner), pitch};
        copy_({element(buffer, merged * shape.inner), pitch, shape.outer, (rows - merged) * shape.inner}, &middle);
      }
    }
    const TileView firsts{block, pitch};
    copy_({totals, shape.inner, shape.outer, shape.inner}, &firsts);
  }

  template <class Pointer>
  Pointer element(Pointer data, int64_t position) const {
    return advance(data, position * element_bytes_);
  }

  Combiner combiner_;
  DType dtype_;
  int64_t element_bytes_;
  AxisSplit split_;
  Reader reader_;
  DenseResult result_;
  MapFunction combine_;
  /// For sums of floats, two halvings in one pass.
  TileLoop add_four_;
  MapFunction copy_;
  MapFunction divide_;
  uint64_t identity_;
  uint64_t divisor_ = 0;
  int threads_;
  Partition columns_;
  int64_t task_rows_;
  Scratch buffer_;
  Scratch transposed_;
  std::vector<Scratch> partials_;
};

}  // namespace

ReductionLayout reduction_layout(const Site& site, bool reduces_last) {
  const Ints& axes = site.anchor().attributes().ints("axes");
  const Ints shape = site.shape_of(site.anchor().operand(0));
  Ints order = axis_range(0, static_cast<int>(shape.size()));
  const auto is_kept = [&](int64_t axis) { return std::find(axes.begin(), axes.end(), axis) == axes.end(); };
  const auto end = reduces_last || axes.empty() ? order.end() : order.begin() + axes.back() + 1;
  const auto first = std::stable_partition(order.begin(), end, is_kept) - order.begin();
  Ints permuted;
  for (const int64_t axis : order) permuted.push_back(shape[axis]);
  return {order, split_at(permuted, static_cast<int>(first), static_cast<int>(axes.size()))};
}

TacticPtr make_reduce(Site& site) {
  const Combiner combiner = combiner_of(site.anchor());
  if (combiner == Combiner::kArgMin || combiner == Combiner::kArgMax) return make_extreme_search(site);
  return std::make_unique<Reduce>(site, reduction_layout(site, false));
}

}  // namespace camshaft::cpu
