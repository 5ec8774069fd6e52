#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

/// T is wide, since a running sum cannot be taken by halves and its rounding errors would add up.
template <class T>
class Prefix final : public Tactic {
 public:
  explicit Prefix(Site& site)
      : combiner_(combiner_of(site.anchor())),
        split_(split_at(site.shape_of(site.anchor().operand(0)), axis_of(site.anchor()))),
        columns_(Partition::even(split_.inner, 1024)),
        operand_(site, site.anchor().operand(0), kDTypeOf<T>),
        result_(site, kDTypeOf<T>),
        threads_(threads_for(4 * site.count_of(site.anchor().operand(0)), site.threads())) {}

  void run(const Frame& frame) const override {
    const T* const in = operand_.get<T>(frame);
    T* const out = result_.target<T>(frame);
    run_tasks(threads_, split_.outer * columns_.count(), [&](int64_t task, int) {
      const Range columns = columns_[task % columns_.count()];
      int64_t first = task / columns_.count() * split_.extent * split_.inner + columns.first;
      std::copy_n(in + first, columns.count, out + first);
      for (int64_t row = 1; row < split_.extent; ++row) {
        first += split_.inner;
        for (int64_t i = first; i < first + columns.count; ++i)
          out[i] = combine(combiner_, out[i - split_.inner], in[i]);
      }
    });
    result_.finish(frame);
  }

  std::string description() const override { return "running total"; }

 private:
  Combiner combiner_;
  AxisSplit split_;
  Partition columns_;
  DenseOperand operand_;
  DenseResult result_;
  int threads_;
};

}  // namespace

TacticPtr make_prefix(Site& site) {
  return visit_accumulator(site.anchor().operand(0).dtype(),
                           [&]<class T>(T) -> TacticPtr { return std::make_unique<Prefix<T>>(site); });
}

}  // namespace camshaft::cpu
