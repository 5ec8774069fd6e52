// The kernels that walk each line along one axis in order: running totals and sorts.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

AxisSplit split_at_axis(const Site& site, Value value) {
  return split_at(site.shape_of(value), axis_of(site.anchor()));
}

/// T is wide, since a running sum cannot be taken by halves and its rounding errors would add up.
template <class T>
class Prefix final : public Tactic {
 public:
  explicit Prefix(Site& site)
      : combiner_(combiner_of(site.anchor())),
        split_(split_at_axis(site, site.anchor().operand(0))),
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

template <class T>
class Sort final : public Tactic {
 public:
  explicit Sort(Site& site)
      : descending_(site.anchor().attributes().flag("descending")),
        split_(split_at_axis(site, site.anchor().operand(0))),
        kept_(split_at_axis(site, site.anchor().result(0)).extent),
        operand_(site, site.anchor().operand(0), kDTypeOf<T>),
        values_(site, kDTypeOf<T>),
        threads_(threads_for(32 * site.count_of(site.anchor().operand(0)), site.threads())),
        entries_(site.reserve_for<Entry>(split_.extent, threads_)) {}

  void run(const Frame& frame) const override {
    const T* const in = operand_.get<T>(frame);
    T* const values = values_.target<T>(frame);
    auto* const positions = static_cast<int64_t*>(frame.outputs[1]);
    run_tasks(threads_, split_.outer * split_.inner, [&](int64_t line, int thread) {
      const auto at = [&](int64_t extent, int64_t i) {
        return (line / split_.inner * extent + i) * split_.inner + line % split_.inner;
      };
      Entry* const entries = entries_.in<Entry>(frame, thread);
      const T* const source = in + at(split_.extent, 0);
      for (int64_t i = 0; i < split_.extent; ++i) entries[i] = {source[i * split_.inner], i};
      sort_first(entries);
      for (int64_t i = 0, to = at(kept_, 0); i < kept_; ++i, to += split_.inner) {
        values[to] = entries[i].value;
        positions[to] = entries[i].position;
      }
    });
    values_.finish(frame);
  }

  std::string description() const override { return kept_ < split_.extent ? "partial sort" : "sort"; }

 private:
  struct Entry {
    T value;
    int64_t position;
  };

  /// Positions break ties, which makes any sort stable without the memory that std::stable_sort allocates.
  void sort_first(Entry* entries) const {
    const auto precedes = [descending = descending_](const Entry& a, const Entry& b) {
      if (a.value < b.value) return !descending;
      if (b.value < a.value) return descending;
      const bool a_is_nan = is_not_a_number(a.value);
      return a_is_nan == is_not_a_number(b.value) ? a.position < b.position : a_is_nan == descending;
    };
    Entry* const end = entries + split_.extent;
    if (kept_ * 16 < split_.extent) return std::partial_sort(entries, entries + kept_, end, precedes);
    std::nth_element(entries, entries + kept_, end, precedes);
    std::sort(entries, entries + kept_, precedes);
  }

  bool descending_;
  AxisSplit split_;
  int64_t kept_;
  DenseOperand operand_;
  DenseResult values_;
  int threads_;
  Scratch entries_;
};

}  // namespace

TacticPtr make_prefix(Site& site) {
  return visit_accumulator(site.anchor().operand(0).dtype(),
                           [&]<class T>(T) -> TacticPtr { return std::make_unique<Prefix<T>>(site); });
}

TacticPtr make_sort(Site& site) {
  return visit_accumulator(site.anchor().operand(0).dtype(),
                           [&]<class T>(T) -> TacticPtr { return std::make_unique<Sort<T>>(site); });
}

}  // namespace camshaft::cpu
