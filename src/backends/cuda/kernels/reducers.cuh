// The ways to merge values. Each has a State, which starts as empty(), takes values by add() and merges in any order.
#pragma once

#include "indexing.cuh"
#include "scalar_functions.cuh"

template <class T>
INLINE T highest() {
  if constexpr (kIsReal<T>) {
    return T(__int_as_float(0x7f800000));
  } else if constexpr (kSame<T, bool>) {
    return true;
  } else {
    return T(~0ull >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <class T>
INLINE T lowest() {
  if constexpr (kIsReal<T>) {
    return -highest<T>();
  } else {
    return map_not(highest<T>());
  }
}

/// A reducer whose state is its result so far.
template <class T, class Self>
struct Folding {
  using State = T;
  static INLINE T add(T state, T value, Index) { return Self::merge(state, value); }
  static INLINE T result(T state, Index) { return state; }
};

template <class T>
struct Sum : Folding<T, Sum<T>> {
  static INLINE T empty() { return T(0); }
  static INLINE T merge(T a, T b) { return map_add(a, b); }
};

template <class T>
struct Product : Folding<T, Product<T>> {
  static INLINE T empty() { return T(1); }
  static INLINE T merge(T a, T b) { return map_mul(a, b); }
};

template <class T>
struct Min : Folding<T, Min<T>> {
  static INLINE T empty() { return highest<T>(); }
  static INLINE T merge(T a, T b) { return map_min(a, b); }
};

template <class T>
struct Max : Folding<T, Max<T>> {
  static INLINE T empty() { return lowest<T>(); }
  static INLINE T merge(T a, T b) { return map_max(a, b); }
};

template <class T>
struct Mean : Sum<T> {
  static INLINE T result(T total, Index count) {
    if constexpr (kIsReal<T>) {
      return total / T(count);
    } else {
      return count == 0 ? T(0) : T(total / (kIsSigned<T> ? int64_t(count) : count));
    }
  }
};

template <class T, bool kLargest>
struct FirstExtreme {
  struct State {
    T value;
    Index position;  ///< Negative while empty.
  };
  static INLINE State empty() { return {T(0), -1}; }
  static INLINE bool beats(T a, T b) { return (kLargest ? a > b : a < b) || (a != a && b == b); }
  static INLINE State merge(State a, State b) {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position) ? b : a;
  }
  static INLINE State add(State state, T value, Index position) { return merge(state, {value, position}); }
  static INLINE int64_t result(State state, Index) { return greater(state.position, 0); }
};
template <class T>
using ArgMin = FirstExtreme<T, false>;
template <class T>
using ArgMax = FirstExtreme<T, true>;

/// Mean and variance with no cancellation: sums are taken around the first value, and merged by Chan's formula.
template <class T>
struct Moments {
  struct alignas(16) State {
    T count, shift, sum, squares;
  };
  static INLINE State empty() { return {}; }
  static INLINE State add(State state, T value, Index) {
    const T shift = state.count == 0 ? value : state.shift;
    const T deviation = value - shift;
    return {state.count + 1, shift, state.sum + deviation, state.squares + deviation * deviation};
  }
  static INLINE State merge(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const T a_offset = a.sum * reciprocal(a.count);
    const T b_offset = b.sum * reciprocal(b.count);
    const T gap = (b.shift - a.shift) + (b_offset - a_offset);
    const T share = b.count * reciprocal(a.count + b.count);
    const T within = (a.squares - a.sum * a_offset) + (b.squares - b.sum * b_offset);
    return {a.count + b.count, a.shift + (a_offset + gap * share), 0, within + gap * gap * a.count * share};
  }
  static INLINE T mean(State state) { return state.shift + state.sum / state.count; }
  static INLINE T variance(State state) {
    return map_max((state.squares - state.sum * state.sum / state.count) / state.count, T(0));
  }

  static INLINE float reciprocal(float count) { return fast_reciprocal(count); }
  static INLINE double reciprocal(double count) { return 1 / count; }
};

/// Takes other blocks' states as its values.
template <class Reducer>
struct Merging : Reducer {
  using State = typename Reducer::State;
  static INLINE State add(State state, State value, Index) { return Reducer::merge(state, value); }
};
