#include "backends/cpu/simd/shuffles.h"

#include <algorithm>
#include <array>
#include <span>

#include "backends/cpu/simd/targets.h"
#include "backends/cpu/simd/transposes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/shuffles.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> kPlaces;
using Places = hn::Vec<decltype(kPlaces)>;

/// One vector is drawn from at most this many consecutive elements.
constexpr int64_t kLongestSpan = 8 * kLanes;

HWY_INLINE Places place(int64_t number) { return hn::Set(kPlaces, static_cast<int32_t>(number)); }

HWY_INLINE Part part(int64_t count) { return {static_cast<size_t>(count)}; }

/// Equal steps through the source and the target.
struct Walk {
  const float* in;
  int64_t in_step;
  float* out;
  int64_t out_step;
  int64_t count;
};

/// At each step, stores the elements at `places`, which are below `span`. Nothing beyond the span is read.
template <class Lanes>
HWY_INLINE void shuffle(Walk walk, Places places, int64_t span, Lanes lanes) {
  if (span <= kLanes) {
    const auto indices = hn::IndicesFromVec(kFloats, hn::And(places, place(kLanes - 1)));
    for (; walk.count > 0; --walk.count, walk.in += walk.in_step, walk.out += walk.out_step)
      lanes.store(hn::TableLookupLanes(part(span).load(walk.in), indices), walk.out);
    return;
  }
  const auto indices = hn::IndicesFromVec(kFloats, hn::And(places, place(2 * kLanes - 1)));
  const int64_t last = (span - 1) / (2 * kLanes) * (2 * kLanes);
  const int64_t upper = std::max<int64_t>(span - last - kLanes, 0);
  for (; walk.count > 0; --walk.count, walk.in += walk.in_step, walk.out += walk.out_step) {
    Floats picked = hn::TwoTablesLookupLanes(kFloats, part(span - last).load(walk.in + last),
                                             part(upper).load(walk.in + span - upper), indices);
    for (int64_t end = last; end > 0; end -= 2 * kLanes) {
      const Floats earlier = hn::TwoTablesLookupLanes(kFloats, hn::LoadU(kFloats, walk.in + end - 2 * kLanes),
                                                      hn::LoadU(kFloats, walk.in + end - kLanes), indices);
      picked = hn::IfThenElse(hn::RebindMask(kFloats, places < place(end)), earlier, picked);
    }
    lanes.store(picked, walk.out);
  }
}

void copy_rows(const TileTarget target, const TileView source) {
  const auto* in = static_cast<const float*>(source.data);
  auto* out = static_cast<float*>(target.data);
  for (int64_t row = 0; row < target.rows; ++row, in += source.pitch, out += target.pitch) {
    fill_row(out, target.columns, [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(in + i); });
  }
}

void fill_rows(const TileTarget target, const TileView source) {
  for (int64_t row = 0; row < target.rows; ++row) {
    const Floats repeated =
        hn::BroadcastLane<0>(hn::LoadN(kFloats, static_cast<const float*>(source.data) + row * source.pitch, 1));
    float* const out = static_cast<float*>(target.data) + row * target.pitch;
    fill_row(out, target.columns, [&](int64_t, auto) HWY_ATTR { return repeated; });
  }
}

/// One element, the kPhase-th, of each of kLanes groups of kStep. It reads the whole groups.
template <int kStep, int kPhase>
HWY_INLINE Floats load_phase(const float* in) {
  Floats picked = splat(0);
  if constexpr (kStep == 2) {
    const Floats low = hn::LoadU(kFloats, in);
    const Floats high = hn::LoadU(kFloats, in + kLanes);
    picked = kPhase == 0 ? hn::ConcatEven(kFloats, high, low) : hn::ConcatOdd(kFloats, high, low);
  } else {
    const Places places = hn::Iota(kPlaces, 0) * place(kStep) + place(kPhase);
    const auto indices = hn::IndicesFromVec(kFloats, hn::And(places, place(kLanes - 1)));
    unrolled<kStep>([&](auto piece) CAMSHAFT_INLINED {
      picked = hn::IfThenElse(hn::RebindMask(kFloats, places < place(piece * kLanes)), picked,
                              hn::TableLookupLanes(hn::LoadU(kFloats, in + piece * kLanes), indices));
    });
  }
  return picked;
}

/// Splits whole vectors of groups of kRows elements among as many rows.
template <int kRows>
void deinterleave(const float* in, float* out, int64_t pitch, int64_t vectors) {
  for (int64_t i = 0; i < vectors; ++i, in += kRows * kLanes, out += kLanes) {
    unrolled<kRows>([&](auto row) CAMSHAFT_INLINED {
      hn::StoreU(load_phase<kRows, decltype(row)::value>(in), kFloats, out + row * pitch);
    });
  }
}

/// For rows longer than a vector. The last vector overlaps, and starts early so as not to read past the end.
template <int kStep>
void copy_every(const TileTarget target, const TileView source) {
  const auto* in = static_cast<const float*>(source.data);
  auto* out = static_cast<float*>(target.data);
  const int64_t last = target.columns - kLanes;
  for (int64_t row = 0; row < target.rows; ++row, in += source.pitch, out += target.pitch) {
    for (int64_t i = 0; i < last; i += kLanes) hn::StoreU(load_phase<kStep, 0>(in + kStep * i), kFloats, out + i);
    hn::StoreU(load_phase<kStep, kStep - 1>(in + kStep * last - (kStep - 1)), kFloats, out + last);
  }
}

void copy_strided_rows(const TileTarget target, const TileView source) {
  constexpr std::array kByRows{deinterleave<3>, deinterleave<4>, deinterleave<5>,
                               deinterleave<6>, deinterleave<7>, deinterleave<8>};
  const auto* const in = static_cast<const float*>(source.data);
  auto* const out = static_cast<float*>(target.data);
  const Places places = hn::Iota(kPlaces, 0) * place(source.step);
  const int64_t vectors = target.columns / kLanes;
  if (source.pitch == 1 && source.step == target.rows && target.rows >= 3 && target.rows < 3 + std::ssize(kByRows)) {
    kByRows[target.rows - 3](in, out, target.pitch, vectors);
  } else {
    for (int64_t row = 0; vectors > 0 && row < target.rows; ++row) {
      shuffle({in + row * source.pitch, kLanes * source.step, out + row * target.pitch, kLanes, vectors}, places,
              (kLanes - 1) * source.step + 1, Whole{});
    }
  }
  if (const int64_t rest = target.columns % kLanes; rest > 0) {
    shuffle({in + vectors * kLanes * source.step, source.pitch, out + vectors * kLanes, target.pitch, target.rows},
            places, (rest - 1) * source.step + 1, part(rest));
  }
}

/// For a dense target. kLanes rows are as many vectors as there are columns, and each such group is filled alike.
void copy_short_rows(const TileTarget target, const TileView source) {
  const auto* const in = static_cast<const float*>(source.data);
  auto* const out = static_cast<float*>(target.data);
  const int64_t width = target.columns;
  const int64_t groups = target.rows / kLanes;
  const int64_t reciprocal = (1 << 16) / static_cast<int32_t>(width) + 1;
  for (int64_t vector = 0; vector < width; ++vector) {
    const Places elements = hn::Iota(kPlaces, static_cast<int32_t>(vector * kLanes));
    const Places rows = hn::ShiftRight<16>(elements * place(reciprocal));
    const Places columns = elements - rows * place(width);
    Walk walk{in, kLanes * source.pitch, out + vector * kLanes, kLanes * width, groups};
    if (source.step <= kLanes) {
      const Places places = rows * place(source.pitch) + columns * place(source.step);
      const int64_t first = (vector * kLanes * reciprocal >> 16) * source.pitch;
      const int64_t last =
          ((vector * kLanes + kLanes - 1) * reciprocal >> 16) * source.pitch + (width - 1) * source.step;
      walk.in += first;
      shuffle(walk, places - place(first), last - first + 1, Whole{});
      continue;
    }
    // Each column lies apart, with its rows together.
    const auto indices = hn::IndicesFromVec(kFloats, rows);
    for (; walk.count > 0; --walk.count, walk.in += walk.in_step, walk.out += walk.out_step) {
      Floats picked = hn::TableLookupLanes(hn::LoadU(kFloats, walk.in), indices);
      for (int64_t column = 1; column < width; ++column) {
        const Floats own = hn::TableLookupLanes(hn::LoadU(kFloats, walk.in + column * source.step), indices);
        picked = hn::IfThenElse(hn::RebindMask(kFloats, columns == place(column)), own, picked);
      }
      hn::StoreU(picked, kFloats, walk.out);
    }
  }
  for (int64_t row = groups * kLanes; row < target.rows; ++row) {
    for (int64_t column = 0; column < width; ++column)
      hwy::CopyBytes<sizeof(float)>(in + row * source.pitch + column * source.step, out + row * width + column);
  }
}

bool has_short_rows(const TileTarget& target, const TileView& source) {
  if (target.columns >= kLanes || target.pitch != target.columns || target.rows < 4 * kLanes) return false;
  if (source.step > kLanes) return source.pitch == 1 && target.columns <= kLanes / 2;
  return source.step >= 0 && source.pitch >= 0 && source.pitch <= 8 * target.columns &&
         source.step * target.columns <= kLongestSpan;
}

bool copy(const TileTarget& target, const TileView& source) {
  if (has_short_rows(target, source)) {
    copy_short_rows(target, source);
  } else if (target.columns < 7 || source.step < 0 || source.step * kLanes > kLongestSpan) {
    return false;
  } else if (source.step == 0) {
    fill_rows(target, source);
  } else if (source.step == 2 && target.columns > kLanes) {
    copy_every<2>(target, source);
  } else if (source.step == 3 && target.columns > kLanes && source.pitch != 1) {
    copy_every<3>(target, source);
  } else if (kLanes < 16 && source.step > 2 && source.pitch == 1 && target.rows >= 4) {
    copy_transposed(target, source);
  } else if (source.step > 1) {
    copy_strided_rows(target, source);
  } else if (target.columns <= kLongestSpan) {
    copy_rows(target, source);
  } else {
    return false;
  }
  return true;
}

bool gather_columns(const TileTarget& target, const void* source, int64_t pitch, const int64_t* offsets) {
  if (target.rows < 3) return false;
  const int64_t count = std::min(kLanes, target.columns);
  for (int64_t next = 0; next < target.columns; next += kLanes) {
    const int64_t column = std::min(next, target.columns - count);
    int64_t low = offsets[column];
    int64_t high = low;
    HWY_ALIGN int32_t places[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      const int64_t offset = offsets[column + (i < count ? i : 0)];
      low = offset < low ? offset : low;
      high = offset > high ? offset : high;
      places[i] = static_cast<int32_t>(offset);
    }
    if (high - low >= kLongestSpan) return false;
    const Walk walk{static_cast<const float*>(source) + low, pitch, static_cast<float*>(target.data) + column,
                    target.pitch, target.rows};
    const Places from_low = hn::Load(kPlaces, places) - place(low);
    count == kLanes ? shuffle(walk, from_low, high - low + 1, Whole{})
                    : shuffle(walk, from_low, high - low + 1, part(count));
  }
  return true;
}

bool gather_rows(const TileTarget& target, const void* source, int64_t pitch, const int64_t* offsets) {
  if (target.columns > kLongestSpan) return false;
  const auto [data, out_pitch, rows, columns] = target;
  for (int64_t row = 0; row < rows; ++row) {
    const float* const in = static_cast<const float*>(source) + row * pitch + offsets[row];
    float* const out = static_cast<float*>(data) + row * out_pitch;
    fill_row(out, columns, [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(in + i); });
  }
  return true;
}

ShuffleKernels find_shuffle_kernels() { return {copy, gather_columns, gather_rows}; }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_shuffle_kernels);

const ShuffleKernels& shuffle_kernels() {
  static const ShuffleKernels kernels = HWY_DYNAMIC_DISPATCH(find_shuffle_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
