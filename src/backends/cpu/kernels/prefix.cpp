#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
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
    run_tasks(threads_, split_.extent == 0 ? 0 : split_.outer * columns_.count(), [&](int64_t task, int) {
      const Range columns = columns_[task % columns_.count()];
      const int64_t first = task / columns_.count() * split_.extent * split_.inner + columns.first;
      if (combiner_ == Combiner::kSum) {
        accumulate(in + first, out + first, columns.count, [](T a, T b) { return wrapping_add(a, b); });
      } else {
        accumulate(in + first, out + first, columns.count, [&](T a, T b) { return combine(combiner_, a, b); });
      }
    });
    result_.finish(frame);
  }

  std::string description() const override { return "running total"; }

 private:
  static constexpr int64_t kMostColumns = 1024;

  template <class Merge>
  void accumulate(const Stored* in, Stored* out, int64_t columns, const Merge& merge) const {
    const auto [outer, rows, pitch] = split_;
    std::copy_n(in, columns, out);
    if (columns == 1) {
      T total = in[0];
      for (int64_t row = 1; row < rows; ++row)
        out[row * pitch] = static_cast<Stored>(total = merge(total, in[row * pitch]));
      return;
    }
    T totals[kMostColumns];
    std::copy_n(in, columns, totals);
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
