#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"
#include "ir/builder.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

/// An operand that is select(mask, numbers, -infinity), both of which lie in memory, as thresholded scores are.
struct MaskedOperand {
  Reader mask;
  Reader numbers;

  static std::optional<MaskedOperand> of(const Site& site, DType dtype) {
    const Value x = site.anchor().operand(0);
    if (site.slot_of(x) || !x.is_map(ScalarFunction::kSelect) || x.dtype() != dtype ||
        uniform_value(x.operand(2)) != -std::numeric_limits<double>::infinity()) {
      return std::nullopt;
    }
    MaskedOperand parts{{site, x.operand(0), DType::kBool}, {site, x.operand(1), dtype}};
    if (!parts.mask.is_in_place() || !parts.numbers.is_in_place()) return std::nullopt;
    return parts;
  }
};

/// Sorts only the entries that can be among those kept. Scores that a threshold has masked take no part either.
template <class T>
class Sort final : public Tactic {
 public:
  explicit Sort(Site& site)
      : descending_(site.anchor().attributes().flag("descending")),
        split_(split_at(site.shape_of(site.anchor().operand(0)), axis_of(site.anchor()))),
        kept_(site.shape_of(site.anchor().result(0))[axis_of(site.anchor())]),
        room_(std::min(split_.extent, 2 * kept_ + 8)),
        reader_(site, site.anchor().operand(0), kDTypeOf<T>),
        values_(site, kDTypeOf<T>),
        threads_(threads_for(32 * site.count_of(site.anchor().operand(0)), site.threads())),
        entries_(site.reserve_for<Entry>(std::max(room_, split_.extent / kLeastGap), threads_)),
        reads_by_line_(split_.inner == 1 && split_.extent >= kLeastLine && split_.outer >= threads_),
        buffer_(reader_.is_in_place() ? Scratch()
                : reads_by_line_      ? site.reserve_for<T>(split_.extent, threads_)
                                      : site.reserve_for<T>(site.count_of(site.anchor().operand(0)))),
        masked_(MaskedOperand::of(site, kDTypeOf<T>)) {}

  void run(const Frame& frame) const override {
    const auto* const in =
        static_cast<const T*>(reads_by_line_ ? nullptr : reader_.read_all(frame, threads_, buffer_.in(frame)));
    const int64_t step = split_.inner;
    const Partition lines{kept_ == 0 ? 0 : split_.outer * step,
                          divide_up(kLeastLine, std::max<int64_t>(split_.extent, 1))};
    run_tasks(threads_, lines.count(), [&](int64_t task, int thread) {
      T* const values = values_.target<T>(frame);
      auto* const positions = static_cast<int64_t*>(frame.outputs[1]);
      Entry* const entries = entries_.in<Entry>(frame, thread);
      int64_t slice = lines[task].first / step;
      int64_t column = lines[task].first % step;
      for (int64_t left = lines[task].count; left > 0; --left) {
        const int64_t from = slice * split_.extent * step + column;
        const int64_t to = slice * kept_ * step + column;
        const Range line{from, split_.extent};
        if (!reads_by_line_) {
          sort_line(in + from, entries, values + to, positions + to);
        } else if (!masked_ || !descending_ || !sort_passing(frame, line, entries, values + to, positions + to)) {
          const void* const source = reader_.read(frame, line, buffer_.in(frame, thread));
          sort_line(static_cast<const T*>(source), entries, values + to, positions + to);
        }
        if (++column < step) continue;
        column = 0;
        ++slice;
      }
    });
    values_.finish(frame);
  }

  std::string description() const override { return kept_ < split_.extent ? "partial sort" : "sort"; }

 private:
  static constexpr int64_t kLeastLine = 256;
  /// A mask that passes more than one number in so many is not worth searching.
  static constexpr int64_t kLeastGap = 32;
  static constexpr int64_t kMostInserted = 16;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();

  struct Entry {
    T value;
    int64_t position;
  };

  /// Positions break ties, which makes any sort stable without the memory that std::stable_sort allocates.
  struct Precedes {
    bool descending;

    bool operator()(const Entry& a, const Entry& b) const {
      if (a.value < b.value) return !descending;
      if (b.value < a.value) return descending;
      const bool a_is_nan = is_not_a_number(a.value);
      return a_is_nan == is_not_a_number(b.value) ? a.position < b.position : a_is_nan == descending;
    }
  };

  /// Reads only the numbers that pass the mask. It gives up if they are many.
  bool sort_passing(const Frame& frame, Range line, Entry* entries, T* values, int64_t* positions) const {
    const auto* const flags = static_cast<const uint8_t*>(masked_->mask.read(frame, line, nullptr));
    const auto* const numbers = static_cast<const T*>(masked_->numbers.read(frame, line, nullptr));
    int64_t count = 0;
    for (int64_t i = 0; const void* const next = std::memchr(flags + i, 1, line.count - i); ++i) {
      if (count == line.count / kLeastGap) return false;
      i = static_cast<const uint8_t*>(next) - flags;
      if (numbers[i] != kLowest) entries[count++] = {numbers[i], i};
    }
    const int64_t kept = std::min(count, kept_);
    std::nth_element(entries, entries + kept, entries + count, Precedes{true});
    std::sort(entries, entries + kept, Precedes{true});
    store({entries, entries + kept}, values, positions,
          [&](int64_t i) { return flags[i] != 1 || numbers[i] == kLowest; });
    return true;
  }

  void sort_line(const T* source, Entry* entries, T* values, int64_t* positions) const {
    int64_t count = kept_;
    if (kept_ == 1) {
      entries[0] = find_first(source);
    } else if (kept_ <= kMostInserted) {
      insert_each(source, entries);
    } else {
      count = select(source, entries);
      std::sort(entries, entries + count, Precedes{descending_});
    }
    store({entries, entries + count}, values, positions,
          [&](int64_t i) { return source[i * split_.inner] == kLowest; });
  }

  /// The first numbers that are kLowest fill what the entries leave.
  template <class IsLowest>
  void store(std::span<const Entry> entries, T* values, int64_t* positions, const IsLowest& is_lowest) const {
    const int64_t step = split_.inner;
    int64_t to = 0;
    for (const Entry& entry : entries) {
      values[to] = entry.value;
      positions[to] = entry.position;
      to += step;
    }
    for (int64_t i = 0; to < kept_ * step; ++i) {
      if (!is_lowest(i)) continue;
      values[to] = kLowest;
      positions[to] = i;
      to += step;
    }
  }

  /// Whether a later value goes before an earlier one.
  static bool overtakes(T later, T earlier, bool descending) {
    const T larger = descending ? later : earlier;
    const T smaller = descending ? earlier : later;
    return !(larger <= smaller) && !is_not_a_number(smaller);
  }

  Entry find_first(const T* source) const {
    const auto [outer, extent, step] = split_;
    if constexpr (std::is_same_v<T, float>) {
      if (step == 1 && extent > 4) {
        const int64_t found = first_extreme_(source, extent, descending_);
        if (descending_ || !std::isnan(source[found])) return {source[found], found};
      }
    }
    Entry first{source[0], 0};
    for (int64_t i = 1; i < extent; ++i) {
      if (overtakes(source[i * step], first.value, descending_)) first = {source[i * step], i};
    }
    return first;
  }

  /// An insertion sort that keeps only the first few.
  void insert_each(const T* source, Entry* entries) const {
    const int64_t extent = split_.extent;
    const int64_t step = split_.inner;
    const bool descending = descending_;
    const int64_t last = kept_ - 1;
    const auto insert = [&](int64_t i, int64_t place) {
      const T value = source[i * step];
      for (; place > 0 && overtakes(value, entries[place - 1].value, descending); --place)
        entries[place] = entries[place - 1];
      entries[place] = {value, i};
    };
    for (int64_t i = 0; i <= last; ++i) insert(i, i);
    T bar = entries[last].value;
    for (int64_t i = last + 1; i < extent; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        if (step == 1 && extent >= kLeastLine) i += first_beyond_(source + i, extent - i, bar, descending);
        if (i == extent) break;
      }
      if (!overtakes(source[i * step], bar, descending)) continue;
      insert(i, last);
      bar = entries[last].value;
    }
  }

  /// Gathers the entries to keep, in any order, and counts them. A descending sort leaves out those that are kLowest.
  int64_t select(const T* source, Entry* entries) const {
    const bool descending = descending_;
    const int64_t step = split_.inner;
    bool has_bar = descending;
    T bar = kLowest;
    int64_t count = 0;
    const auto thin_out = [&] {
      std::nth_element(entries, entries + kept_ - 1, entries + count, Precedes{descending});
      count = kept_;
      bar = entries[kept_ - 1].value;
      has_bar = true;
    };
    for (int64_t i = 0, extent = split_.extent; i < extent; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        if (has_bar && step == 1) i += first_beyond_(source + i, extent - i, bar, descending);
        if (i == extent) break;
      }
      const T value = source[i * step];
      if (has_bar && (descending ? value <= bar : value >= bar)) continue;
      if (count == room_) thin_out();
      entries[count++] = {value, i};
    }
    if (count > kept_) thin_out();
    return count;
  }

  bool descending_;
  AxisSplit split_;
  int64_t kept_;
  int64_t room_;
  Reader reader_;
  DenseResult values_;
  int threads_;
  Scratch entries_;
  /// Whether a computed operand is made a line at a time, which then stays in the cache.
  bool reads_by_line_;
  Scratch buffer_;
  std::optional<MaskedOperand> masked_;
  decltype(RowKernels::first_extreme) first_extreme_ = row_kernels().first_extreme;
  decltype(RowKernels::first_beyond) first_beyond_ = row_kernels().first_beyond;
};

}  // namespace

TacticPtr make_sort(Site& site) {
  const auto make = [&]<class T>(T) -> TacticPtr { return std::make_unique<Sort<T>>(site); };
  const DType dtype = site.anchor().operand(0).dtype();
  return compute_type(dtype) == DType::kFloat32 ? make(float{}) : visit_accumulator(dtype, make);
}

}  // namespace camshaft::cpu
