// Types and memory access that every kernel needs. NVRTC gets no toolkit headers, so none are used.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

#define INLINE __device__ __forceinline__

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class To, class From>
INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// Half and BFloat16 are storage types: arithmetic on them is done in float.
struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

/// float8_e4m3fn, where its meaning matters. Generated code moves it as uint8_t.
struct Float8 {
  uint8_t bits;
};

template <class T>
constexpr bool kIsNarrowFloat = kSame<T, Half> || kSame<T, BFloat16>;

/// The type that arithmetic on a stored value uses.
template <class T>
INLINE T widen(T value) {
  return value;
}
INLINE float widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}
INLINE float widen(BFloat16 value) { return __uint_as_float(uint32_t(value.bits) << 16); }
INLINE float widen(Float8 value) {
  const float scaled = __uint_as_float(uint32_t(int8_t(value.bits) * (1 << 20)) & 0x87f00000) * 0x1p120f;
  return (value.bits & 0x7f) == 0x7f ? __uint_as_float(0x7fc00000) : scaled;
}

/// Rounds to the storage type T, to nearest with ties to even.
template <class T, class Wide>
INLINE T narrow(Wide value) {
  if constexpr (kSame<T, Half>) {
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(float(value)));
    return half;
  } else if constexpr (kSame<T, BFloat16>) {
    const uint32_t bits = __float_as_uint(float(value));
    return {uint16_t(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else {
    return T(value);
  }
}

/// Two floats rounded to Half or BFloat16, `low` in the low bits.
template <class T>
INLINE uint32_t narrow_pair(float low, float high) {
  uint32_t pair;
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  }
#else
  pair = narrow<T>(low).bits | uint32_t(narrow<T>(high).bits) << 16;
#endif
  return pair;
}

/// kWidth consecutive elements that move to and from memory in the widest accesses possible.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T lanes[kWidth];
  INLINE T& operator[](int lane) { return lanes[lane]; }
  INLINE const T& operator[](int lane) const { return lanes[lane]; }
};

/// The built-in type that moves kBytes at once. The compiler splits copies of small structs.
template <int kBytes>
struct WordOf {
  using Type = uint4;
};
template <>
struct WordOf<8> {
  using Type = uint2;
};
template <>
struct WordOf<4> {
  using Type = uint32_t;
};
template <>
struct WordOf<2> {
  using Type = uint16_t;
};
template <>
struct WordOf<1> {
  using Type = uint8_t;
};

template <class T, int kWidth>
using WordsOf = Pack<typename WordOf<sizeof(T) * kWidth>::Type, (sizeof(T) * kWidth + 15) / 16>;

/// `from` is aligned as Pack<T, kWidth> is.
template <int kWidth, class T>
INLINE Pack<T, kWidth> load(const T* from) {
  WordsOf<T, kWidth> words;
  using Word = typename WordOf<sizeof(T) * kWidth>::Type;
#pragma unroll
  for (int word = 0; word < sizeof(words) / sizeof(Word); ++word) {
    words[word] = reinterpret_cast<const Word*>(from)[word];
  }
  return bit_cast<Pack<T, kWidth>>(words);
}

template <class T, int kWidth>
INLINE auto widen(const Pack<T, kWidth>& stored) {
  if constexpr (kSame<decltype(widen(T{})), T>) {
    return stored;  // Going through the lanes would take packed bytes apart.
  } else {
    Pack<decltype(widen(T{})), kWidth> wide;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) wide[lane] = widen(stored[lane]);
    return wide;
  }
}

template <class T, class Wide, int kWidth>
INLINE Pack<T, kWidth> narrow(const Pack<Wide, kWidth>& wide) {
  if constexpr (kIsNarrowFloat<T> && kSame<Wide, float> && kWidth % 2 == 0) {
    Pack<uint32_t, kWidth / 2> pairs;
#pragma unroll
    for (int pair = 0; pair < kWidth / 2; ++pair) pairs[pair] = narrow_pair<T>(wide[2 * pair], wide[2 * pair + 1]);
    return bit_cast<Pack<T, kWidth>>(pairs);
  } else {
    Pack<T, kWidth> stored;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) stored[lane] = narrow<T>(wide[lane]);
    return stored;
  }
}

/// Rounds `values` to T and writes them. `to` is aligned as Pack<T, kWidth> is.
template <class T, class Wide, int kWidth>
INLINE void store(T* to, const Pack<Wide, kWidth>& values) {
  using Word = typename WordOf<sizeof(T) * kWidth>::Type;
  WordsOf<T, kWidth> words;
  if constexpr (kSame<T, Wide>) {
    words = bit_cast<WordsOf<T, kWidth>>(values);
  } else {
    words = bit_cast<WordsOf<T, kWidth>>(narrow<T>(values));
  }
#pragma unroll
  for (int word = 0; word < sizeof(words) / sizeof(Word); ++word) reinterpret_cast<Word*>(to)[word] = words[word];
}

/// Lets the next kernel in the stream start, up to its own wait_for_predecessor().
INLINE void release_successor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Kernels may start before their predecessor ends. Until this returns, a thread may read only constants and may
/// write nothing in global memory. Every kernel calls it, so that the order is transitive.
INLINE void wait_for_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The direction in which a kernel is to take its work. arranger.h says why.
struct Sweep {
  bool goes_back;

  INLINE uint32_t turned(uint32_t number, uint32_t count) const { return goes_back ? count - 1 - number : number; }
  /// In place of blockIdx.x.
  INLINE uint32_t block() const { return turned(blockIdx.x, gridDim.x); }
};
