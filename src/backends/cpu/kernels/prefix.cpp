#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

/// Totals are kept in the wide type T, since a running sum cannot be taken by halves and its rounding errors would add
/// up. Elements are read and written as Stored.
template <class T, class Stored>
class Prefix final : public Tactic {
 public:
  explicit Prefix(Site& site)
      : combiner_(combiner_of(site.anchor())),
        split_(split_at(site.shape_of(site.anchor().operand(0)), axis_of(site.anchor()))),
        columns_(Partition::even(split_.inner, kMostColumns)),
        operand_(site, site.anchor().operand(0), kDTypeOf<Stored>),
        result_(site, kDTypeOf<Stored>),
        threads_(threads_for(4 * site.count_of(site.anchor().operand(0)), site.threads())) {}

  void run(const Frame& frame) const override {
    const auto* const in = operand_.get<Stored>(frame);
    auto* const out = result_.target<Stored>(frame);
    const int64_t slice_size = split_.extent * split_.inner;
    const Partition slices{slice_size == 0 ? 0 : split_.outer,
                           divide_up(kMostColumns, std::max<int64_t>(slice_size, 1))};
    run_tasks(threads_, slices.count() * columns_.count(), [&](int64_t task, int) {
      const Range columns = columns_[task % columns_.count()];
      const Range own = slices[task / columns_.count()];
      const int64_t first = own.first * slice_size + columns.first;
      if (combiner_ == Combiner::kSum) {
        accumulate(in + first, out + first, own.count, columns.count, [](T a, T b) { return wrapping_add(a, b); });
      } else {
        accumulate(in + first, out + first, own.count, columns.count,
                   [&](T a, T b) { return combine(combiner_, a, b); });
      }
    });
    result_.finish(frame);
  }

  std::string description() const override { return "running total"; }

 private:
  static constexpr int64_t kMostColumns = 2048;

  template <class Merge>
  void accumulate(const Stored* in, Stored* out, int64_t slices, int64_t columns, const Merge& merge) const {
    switch (columns) {
      case 1: return accumulate_in_registers<1>(in, out, slices, merge);
      case 2: return accumulate_in_registers<2>(in, out, slices, merge);
      case 3: return accumulate_in_registers<3>(in, out, slices, merge);
      case 4: return accumulate_in_registers<4>(in, out, slices, merge);
      default: break;
    }
    const int64_t slice_size = split_.extent * split_.inner;
    for (; slices > 0; --slices, in += slice_size, out += slice_size) accumulate_columns(in, out, columns, merge);
  }

  /// In memory, each of so few totals would wait for its own store.
  template <int kColumns, class Merge>
  void accumulate_in_registers(const Stored* in, Stored* out, int64_t slices, const Merge& merge) const {
    const auto [outer, rows, pitch] = split_;
    for (; slices > 0; --slices, in += rows * pitch, out += rows * pitch) {
      T totals[kColumns];
      for (int i = 0; i < kColumns; ++i) totals[i] = out[i] = in[i];
      for (int64_t row = 1; row < rows; ++row) {
        for (int i = 0; i < kColumns; ++i)
          out[row * pitch + i] = static_cast<Stored>(totals[i] = merge(totals[i], in[row * pitch + i]));
      }
    }
  }

  template <class Merge>
  void accumulate_columns(const Stored* in, Stored* out, int64_t columns, const Merge& merge) const {
    const auto [outer, rows, pitch] = split_;
    T totals[kMostColumns];
    std::copy_n(in, columns, totals);
    std::copy_n(in, columns, out);
    if constexpr (std::is_same_v<Stored, float>) {
      if (combiner_ == Combiner::kSum && columns >= 16)
        return row_kernels().running_sums(in + pitch, rows - 1, columns, pitch, totals, out + pitch);
    }
    for (int64_t row = 1; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) {
        out[row * pitch + i] = static_cast<Stored>(totals[i] = merge(totals[i], in[row * pitch + i]));
      }
    }
  }

  Combiner combiner_;
  AxisSplit split_;
  Partition columns_;
  DenseOperand operand_;
  DenseResult result_;
  int threads_;
};

}  // namespace

TacticPtr make_prefix(Site& site) {
  const DType dtype = site.anchor().operand(0).dtype();
  if (compute_type(dtype) == DType::kFloat32) return std::make_unique<Prefix<double, float>>(site);
  return visit_accumulator(dtype, [&]<class T>(T) -> TacticPtr { return std::make_unique<Prefix<T, T>>(site); });
}

}  // namespace camshaft::cpu
