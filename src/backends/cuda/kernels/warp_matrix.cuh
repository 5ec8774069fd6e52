// The warp-wide matrix and copy instructions of sm_80 and later. sm_75 has those that load and multiply bytes.
#pragma once

#include "prelude.cuh"

INLINE uint32_t shared_address_of(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

/// Starts copying 16 bytes to shared memory, or zeros, with nothing read, unless `condition` holds.
INLINE void copy_async(void* to, const void* from, bool condition) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address_of(to)), "l"(from),
               "r"(condition ? 16 : 0)
               : "memory");
}

/// The same through the L1 cache, for what all blocks read.
INLINE void copy_async_cached(void* to, const void* from, bool condition) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address_of(to)), "l"(from),
               "r"(condition ? 16 : 0)
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most kPending of this thread's committed groups are unfinished.
template <int kPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Four 8x8 matrices of 16-bit elements. Lane 8 * i + j points to row j of matrix i.
INLINE Pack<uint32_t, 4> load_matrices(const void* row) {
  Pack<uint32_t, 4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address_of(row))
               : "memory");
  return m;
}

INLINE Pack<uint32_t, 4> load_transposed_matrices(const void* row) {
  Pack<uint32_t, 4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address_of(row))
               : "memory");
  return m;
}

/// Of an 8x8 matrix of 16-bit elements, in which lane 4 * g + t holds columns 2 * t and 2 * t + 1 of row g.
INLINE uint32_t transpose_matrix(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

/// sum[16x8] += a[16x16] * b[16x8], twice as deep for Float8, and half as deep for tf32 in floats. Lane 4 * g + t holds
/// columns 2 * t and 2 * t + 1 of rows g and g + 8 of the sum.
template <class T>
INLINE void multiply_add(Pack<float, 4>& sum, const Pack<uint32_t, 4>& a, uint32_t b_low, uint32_t b_high) {
#define MULTIPLY_ADD(depth, type)                                       \
  asm("mma.sync.aligned.m16n8k" depth ".row.col.f32." type "." type     \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])          \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (kSame<T, Half>) {
    MULTIPLY_ADD("16", "f16");
  } else if constexpr (kSame<T, Float8>) {
    MULTIPLY_ADD("32", "e4m3");
  } else if constexpr (kSame<T, float>) {
    MULTIPLY_ADD("8", "tf32");
  } else {
    MULTIPLY_ADD("16", "bf16");
  }
#undef MULTIPLY_ADD
}

INLINE uint32_t nearest_tf32(float x) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

/// sum[16x8] += a[16x8] * b[8x8] for the bits of floats. Unless kAllowsTf32, each is split into two tf32 numbers, of
/// whose four products the least is left out.
template <bool kAllowsTf32>
INLINE void multiply_add_floats(Pack<float, 4>& sum, const Pack<uint32_t, 4>& a, uint32_t b_low, uint32_t b_high) {
  const auto high = [](uint32_t x) { return nearest_tf32(__uint_as_float(x)); };
  const auto low = [&](uint32_t x) { return __float_as_uint(__uint_as_float(x) - __uint_as_float(high(x))); };
  const auto add = [&](const auto& of_a, const auto& of_b) {
    multiply_add<float>(sum, {of_a(a[0]), of_a(a[1]), of_a(a[2]), of_a(a[3])}, of_b(b_low), of_b(b_high));
  };
  if constexpr (!kAllowsTf32) add(low, high), add(high, low);
  add(high, high);
}

/// sum[16x8] += a[16x32] * b[32x8], laid out likewise, where `a` holds bytes of type T and `b` signed ones.
template <class T>
INLINE void multiply_add(Pack<int32_t, 4>& sum, const Pack<uint32_t, 4>& a, uint32_t b_low, uint32_t b_high) {
#if __CUDA_ARCH__ >= 800
#define MULTIPLY_ADD(type)                                                      \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])                  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
#else
#define MULTIPLY_ADD(type)                                                                     \
  _Pragma("unroll") for (int part = 0; part < 4; ++part) asm(                                  \
      "mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : \
      "+r"(sum[part % 2 * 2]), "+r"(sum[part % 2 * 2 + 1]) : "r"(a[part]), "r"(part < 2 ? b_low : b_high))
#endif
  if constexpr (kSame<T, int8_t>) {
    MULTIPLY_ADD("s8");
  } else {
    MULTIPLY_ADD("u8");
  }
#undef MULTIPLY_ADD
}
