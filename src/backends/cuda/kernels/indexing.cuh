// What generated index arithmetic is written in. The kernel defines Index, as int or long long, before this.
#pragma once

#include "prelude.cuh"

/// Declares a pack, and assigns what follows to each of its lanes.
#define LANES(Type, width, name) \
  Pack<Type, width> name;        \
  _Pragma("unroll") for (int lane = 0; lane < width; ++lane) name[lane]

template <int kWidth, class T>
INLINE Pack<T, kWidth> splat(T value) {
  if constexpr (sizeof(T) == 1 && kWidth % 4 == 0) {
    return bit_cast<Pack<T, kWidth>>(splat<kWidth / 4>(bit_cast<uint8_t>(value) * 0x01010101u));
  } else {
    LANES(T, kWidth, pack) = value;
    return pack;
  }
}

INLINE uint32_t as_unsigned(int value) { return value; }
INLINE uint64_t as_unsigned(int64_t value) { return value; }

/// For operands that are not negative, which spares the fix-ups of signed division.
template <class A, class B>
INLINE auto quotient(A a, B b) {
  return decltype(a + b)(as_unsigned(a) / as_unsigned(b));
}
template <class A, class B>
INLINE auto modulo(A a, B b) {
  return decltype(a + b)(as_unsigned(a) % as_unsigned(b));
}

template <class A, class B>
INLINE auto floor_quotient(A a, B b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class A, class B>
INLINE auto floor_modulo(A a, B b) {
  return a - floor_quotient(a, b) * b;
}
template <class A, class B>
INLINE auto lesser(A a, B b) {
  return a < b ? a : b;
}
template <class A, class B>
INLINE auto greater(A a, B b) {
  return a < b ? b : a;
}
template <class A, class B>
INLINE auto broadcast_extent(A a, B b) {
  return a == 1 ? b : a;
}

/// `word` is in host memory, where the stream looks once the kernel has ended.
struct Fault {
  int* word;
  int first_site;
};

template <class T>
INLINE bool is_in_range(T index, Index extent) {
  return uint64_t(int64_t(index) + (index < T(0) ? extent : 0)) < uint64_t(extent);
}

/// A position from the model's data. A negative one counts from the end. One out of range gives 0, so that the access
/// is safe, and is reported if `matters`.
template <class T>
INLINE Index checked_index(T index, Index extent, bool matters, Fault fault, int site) {
  if (is_in_range(index, extent)) return Index(int64_t(index) + (index < T(0) ? extent : 0));
  if (matters) *fault.word = fault.first_site + site;
  return 0;
}

/// The start of a kernel that has nothing to do before its predecessor ends.
INLINE void begin_kernel() {
  release_successor();
  wait_for_predecessor();
}

/// Zeros, with nothing read, unless `condition` holds. Choosing between whole words keeps this one predicated load.
template <int kWidth, class T>
INLINE Pack<T, kWidth> load_or_zero(const T* from, bool condition) {
  WordsOf<T, kWidth> words = {};
  if (condition) words = bit_cast<WordsOf<T, kWidth>>(load<kWidth>(from));
  return bit_cast<Pack<T, kWidth>>(words);
}
