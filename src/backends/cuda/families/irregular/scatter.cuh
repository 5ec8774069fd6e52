// Scatter, on an operand seen as [outer, cells, inner] and updates seen as [outer, picks, inner].
// `cell_of(pick)` gives the cell that a pick's indices name.
#pragma once

#include "indexing.cuh"
#include "reducers.cuh"

struct ScatterShape {
  Index outer;
  Index cells;
  Index picks;
  Index inner;
};

/// Calls `body` with this thread's number, if that is below `count`.
template <class Body>
INLINE void for_each_item(Index count, Body body) {
  const int64_t item = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  begin_kernel();
  if (item < count) body(Index(item));
}

// Replacing. Where picks name the same cell the last wins, so each cell first elects its pick.

constexpr Index kNoPick = -1;

INLINE void clear_winners(ScatterShape shape, Index* winners) {
  for_each_item(shape.cells, [&](Index cell) { winners[cell] = kNoPick; });
}

template <class CellOf>
INLINE void elect_winners(ScatterShape shape, Index* winners, CellOf cell_of) {
  for_each_item(shape.picks, [&](Index pick) { atomicMax(winners + cell_of(pick), pick); });
}

/// `operand` and `updates` give the pack of a number.
template <int kWidth, class T, class Operand, class Updates>
INLINE void write_winners(ScatterShape shape, const Index* winners, T* out, Operand operand, Updates updates) {
  const Index run_packs = quotient(shape.inner, kWidth);
  for_each_item(shape.outer * shape.cells * run_packs, [&](Index pack) {
    const Index run = quotient(pack, run_packs);
    const Index outer = quotient(run, shape.cells);
    const Index pick = winners[run - outer * shape.cells];
    const Index within_run = pack - run * run_packs;
    store(out + pack * kWidth,
          pick == kNoPick ? operand(pack) : updates((outer * shape.picks + pick) * run_packs + within_run));
  });
}

/// Where no two picks name the same cell, and `out` holds the operand already. That may be a cache, which a bad index
/// must not harm.
template <int kWidth, class T, class CellOf, class IsInside, class Updates>
INLINE void write_updates(ScatterShape shape, T* out, CellOf cell_of, IsInside is_inside, Updates updates) {
  const Index run_packs = quotient(shape.inner, kWidth);
  for_each_item(shape.outer * shape.picks * run_packs, [&](Index pack) {
    const Index run = quotient(pack, run_packs);
    const Index outer = quotient(run, shape.picks);
    const Index cell = cell_of(run - outer * shape.picks);
    if (!is_inside(run - outer * shape.picks)) return;
    store(out + (outer * shape.cells + cell) * shape.inner + (pack - run * run_packs) * kWidth, updates(pack));
  });
}

// Combining, on totals of 32 or 64 bits.

template <int kWidth, class Total, class Operand>
INLINE void start_totals(Index packs, Total* totals, Operand operand) {
  for_each_item(packs, [&](Index pack) { store(totals + pack * kWidth, operand(pack)); });
}

template <int kWidth, class T, class Total>
INLINE void narrow_totals(Index packs, T* out, const Total* totals) {
  for_each_item(packs, [&](Index pack) { store(out + pack * kWidth, load<kWidth>(totals + pack * kWidth)); });
}

template <class T>
INLINE auto* as_atomic_word(T* total) {
  if constexpr (sizeof(T) == 8) {
    return reinterpret_cast<uint64_t*>(total);
  } else {
    return reinterpret_cast<uint32_t*>(total);
  }
}

template <class Reducer, class T>
INLINE void merge_atomically(T* total, T value) {
  auto* const word = as_atomic_word(total);
  if constexpr (kSame<Reducer, Sum<T>> && kIsReal<T>) {
    atomicAdd(total, value);
  } else if constexpr (kSame<Reducer, Sum<T>>) {
    atomicAdd(word, wrapping(value));
  } else {
    // It compares bits rather than values, so that it also ends on NaN.
    for (auto seen = *word;;) {
      const auto wanted = bit_cast<decltype(seen)>(Reducer::merge(bit_cast<T>(seen), value));
      const auto found = wanted == seen ? seen : atomicCAS(word, seen, wanted);
      if (found == seen) return;
      seen = found;
    }
  }
}

template <template <class> class Reducer, class Total, class CellOf, class Updates>
INLINE void apply_updates(ScatterShape shape, Total* totals, CellOf cell_of, Updates updates) {
  for_each_item(shape.outer * shape.picks * shape.inner, [&](Index update) {
    const Index run = quotient(update, shape.inner);
    const Index outer = quotient(run, shape.picks);
    const Index cell = cell_of(run - outer * shape.picks);
    Total* const total = totals + (outer * shape.cells + cell) * shape.inner + (update - run * shape.inner);
    merge_atomically<Reducer<Total>>(total, Total(updates(update)[0]));
  });
}
