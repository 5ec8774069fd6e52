// The asynchronous matrix instruction that a warpgroup of four warps issues together.
#pragma once

#include "prelude.cuh"

namespace camshaft::cuda::hopper {

constexpr int kInstructionRows = 64;
constexpr int kInstructionBytes = 32;  ///< Of k.
constexpr int kInstructionDepth = 16;  ///< In halves.

/// Describes rows of kRowBytes each that the copy engine wrote with the swizzle of that width. The swizzle is a
/// function of the address alone, so `address` may be any row of such a buffer, and any multiple of 32 bytes into the
/// row.
template <int kRowBytes>
INLINE uint64_t matrix_descriptor(uint32_t address) {
  constexpr uint64_t kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  constexpr uint64_t kEightRows = 8 * kRowBytes / 16;
  // In a cluster, the high bits of an address hold the block's rank.
  return kSwizzle << 62 | kEightRows << 32 | (address & 0x3ffff) / 16;
}

INLINE uint64_t advance_descriptor(uint64_t descriptor, uint32_t bytes) {
  return (descriptor & 0xffffffff00000000) | (uint32_t(descriptor) + bytes / 16);
}

INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most kPending committed groups are still running.
template <int kPending>
INLINE void wait_for_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler, which takes the instruction for synchronous, from moving uses of registers across this point.
INLINE void pin_registers(float& value) { asm volatile("" : "+f"(value)::"memory"); }
INLINE void pin_registers(int32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
INLINE void pin_registers(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
template <class Item, int kCount>
INLINE void pin_registers(Item (&items)[kCount]) {
#pragma unroll
  for (Item& item : items) pin_registers(item);
}

// The instruction names each of its registers. The descriptors are marked as outputs so that they can come first, which
// lets each list extend the one before.
#define CAMSHAFT_REGISTERS_32 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define CAMSHAFT_REGISTERS_64 \
  CAMSHAFT_REGISTERS_32 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define CAMSHAFT_REGISTERS_72 CAMSHAFT_REGISTERS_64 ", %34, %35, %36, %37"
#define CAMSHAFT_REGISTERS_80 CAMSHAFT_REGISTERS_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define CAMSHAFT_REGISTERS_96 \
  CAMSHAFT_REGISTERS_64 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define CAMSHAFT_REGISTERS_128 \
  CAMSHAFT_REGISTERS_96 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define CAMSHAFT_REGISTERS_160 \
  CAMSHAFT_REGISTERS_128 ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"
#define CAMSHAFT_REGISTERS_192 \
  CAMSHAFT_REGISTERS_160 ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define CAMSHAFT_REGISTERS_224 \
  CAMSHAFT_REGISTERS_192       \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113"
#define CAMSHAFT_REGISTERS_256 \
  CAMSHAFT_REGISTERS_224       \
  ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"

// `c` is the registers' constraint.
#define CAMSHAFT_4_OPERANDS(c, i) c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3])
#define CAMSHAFT_16_OPERANDS(c, i)                                                         \
  CAMSHAFT_4_OPERANDS(c, i), CAMSHAFT_4_OPERANDS(c, i + 4), CAMSHAFT_4_OPERANDS(c, i + 8), \
      CAMSHAFT_4_OPERANDS(c, i + 12)
#define CAMSHAFT_OPERANDS_32(c) CAMSHAFT_16_OPERANDS(c, 0)
#define CAMSHAFT_OPERANDS_64(c) CAMSHAFT_OPERANDS_32(c), CAMSHAFT_16_OPERANDS(c, 16)
#define CAMSHAFT_OPERANDS_72(c) CAMSHAFT_OPERANDS_64(c), CAMSHAFT_4_OPERANDS(c, 32)
#define CAMSHAFT_OPERANDS_80(c) CAMSHAFT_OPERANDS_72(c), CAMSHAFT_4_OPERANDS(c, 36)
#define CAMSHAFT_OPERANDS_96(c) CAMSHAFT_OPERANDS_64(c), CAMSHAFT_16_OPERANDS(c, 32)
#define CAMSHAFT_OPERANDS_128(c) CAMSHAFT_OPERANDS_96(c), CAMSHAFT_16_OPERANDS(c, 48)
#define CAMSHAFT_OPERANDS_160(c) CAMSHAFT_OPERANDS_128(c), CAMSHAFT_16_OPERANDS(c, 64)
#define CAMSHAFT_OPERANDS_192(c) CAMSHAFT_OPERANDS_160(c), CAMSHAFT_16_OPERANDS(c, 80)
#define CAMSHAFT_OPERANDS_224(c) CAMSHAFT_OPERANDS_192(c), CAMSHAFT_16_OPERANDS(c, 96)
#define CAMSHAFT_OPERANDS_256(c) CAMSHAFT_OPERANDS_224(c), CAMSHAFT_16_OPERANDS(c, 112)

#define CAMSHAFT_WGMMA(columns, types, flags, constraint)                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns types " {" CAMSHAFT_REGISTERS_##columns \
               "}, %0, %1, " flags ";"                                                              \
               : "+l"(a), "+l"(b), CAMSHAFT_OPERANDS_##columns(constraint))

/// Defines multiply_add, which starts sums += A * transpose(B) for 64 rows of A and `columns` rows of B. Lane l of warp
/// w holds, in sums[4 * j + 2 * h + e], row 16 * w + 8 * h + l / 4 and column 8 * j + 2 * (l % 4) + e.
/// Also defines multiply, which starts sums = A * transpose(B) for halves.
#define CAMSHAFT_DEFINE_MULTIPLY_ADD(columns)                                 \
  template <class Element>                                                    \
  INLINE void multiply(float(&sums)[columns / 2], uint64_t a, uint64_t b) {   \
    if constexpr (kSame<Element, Half>) {                                     \
      CAMSHAFT_WGMMA(columns, "k16.f32.f16.f16", "0, 1, 1, 0, 0", "=f");      \
    } else {                                                                  \
      CAMSHAFT_WGMMA(columns, "k16.f32.bf16.bf16", "0, 1, 1, 0, 0", "=f");    \
    }                                                                         \
  }                                                                           \
  template <class Element, class Sum>                                         \
  INLINE void multiply_add(Sum(&sums)[columns / 2], uint64_t a, uint64_t b) { \
    if constexpr (kSame<Element, Half>) {                                     \
      CAMSHAFT_WGMMA(columns, "k16.f32.f16.f16", "1, 1, 1, 0, 0", "+f");      \
    } else if constexpr (kSame<Element, BFloat16>) {                          \
      CAMSHAFT_WGMMA(columns, "k16.f32.bf16.bf16", "1, 1, 1, 0, 0", "+f");    \
    } else if constexpr (kSame<Element, float>) {                             \
      CAMSHAFT_WGMMA(columns, "k8.f32.tf32.tf32", "1, 1, 1", "+f");           \
    } else if constexpr (kSame<Element, Float8>) {                            \
      CAMSHAFT_WGMMA(columns, "k32.f32.e4m3.e4m3", "1, 1, 1", "+f");          \
    } else if constexpr (kSame<Element, int8_t>) {                            \
      CAMSHAFT_WGMMA(columns, "k32.s32.s8.s8", "1", "+r");                    \
    } else {                                                                  \
      CAMSHAFT_WGMMA(columns, "k32.s32.u8.s8", "1", "+r");                    \
    }                                                                         \
  }

CAMSHAFT_DEFINE_MULTIPLY_ADD(32)
CAMSHAFT_DEFINE_MULTIPLY_ADD(64)
CAMSHAFT_DEFINE_MULTIPLY_ADD(96)
CAMSHAFT_DEFINE_MULTIPLY_ADD(128)
CAMSHAFT_DEFINE_MULTIPLY_ADD(160)
CAMSHAFT_DEFINE_MULTIPLY_ADD(192)
CAMSHAFT_DEFINE_MULTIPLY_ADD(224)
CAMSHAFT_DEFINE_MULTIPLY_ADD(256)

// a[0] is an output only to take the place of A's descriptor.
#define CAMSHAFT_WGMMA_FROM_REGISTERS(columns, types, rest_of_a, flags, constraint)                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns types " {" CAMSHAFT_REGISTERS_##columns \
               "}, {%0, " rest_of_a "}, %1, " flags ";"                                             \
               : "+r"(a[0]), "+l"(b), CAMSHAFT_OPERANDS_##columns(constraint)                       \
               : "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int(kBIsTransposed)))

#define CAMSHAFT_WGMMA_FROM_REGISTERS_OF_ANY_TYPE(columns, rest_of_a, adds, last, constraint)                 \
  if constexpr (kSame<Element, Half>) {                                                                       \
    CAMSHAFT_WGMMA_FROM_REGISTERS(columns, "k16.f32.f16.f16", rest_of_a, adds ", 1, 1, " last, constraint);   \
  } else if constexpr (kSame<Element, BFloat16>) {                                                            \
    CAMSHAFT_WGMMA_FROM_REGISTERS(columns, "k16.f32.bf16.bf16", rest_of_a, adds ", 1, 1, " last, constraint); \
  } else {                                                                                                    \
    CAMSHAFT_WGMMA_FROM_REGISTERS(columns, "k8.f32.tf32.tf32", rest_of_a, adds ", 1, 1", constraint);         \
  }

/// Defines multiply_from_registers, which starts sums = A * transpose(B), or adds that to the sums. The threads hold A
/// as load_matrices() leaves it, which for halves is how they hold 16 columns of sums. If kBIsTransposed, B is 16 rows
/// of `columns` halves.
#define CAMSHAFT_DEFINE_FROM_REGISTERS(columns, rest_of_a, last)                                           \
  template <class Element, bool kBIsTransposed = false>                                                    \
  INLINE void multiply_from_registers(float(&sums)[columns / 2], uint32_t(&a)[4], uint64_t b, bool adds) { \
    if (adds) {                                                                                            \
      CAMSHAFT_WGMMA_FROM_REGISTERS_OF_ANY_TYPE(columns, rest_of_a, "1", last, "+f")                       \
    } else {                                                                                               \
      CAMSHAFT_WGMMA_FROM_REGISTERS_OF_ANY_TYPE(columns, rest_of_a, "0", last, "=f")                       \
    }                                                                                                      \
  }

CAMSHAFT_DEFINE_FROM_REGISTERS(32, "%18, %19, %20", "%21")
CAMSHAFT_DEFINE_FROM_REGISTERS(64, "%34, %35, %36", "%37")
CAMSHAFT_DEFINE_FROM_REGISTERS(72, "%38, %39, %40", "%41")
CAMSHAFT_DEFINE_FROM_REGISTERS(80, "%42, %43, %44", "%45")
CAMSHAFT_DEFINE_FROM_REGISTERS(96, "%50, %51, %52", "%53")
CAMSHAFT_DEFINE_FROM_REGISTERS(128, "%66, %67, %68", "%69")
CAMSHAFT_DEFINE_FROM_REGISTERS(160, "%82, %83, %84", "%85")
CAMSHAFT_DEFINE_FROM_REGISTERS(192, "%98, %99, %100", "%101")
CAMSHAFT_DEFINE_FROM_REGISTERS(256, "%130, %131, %132", "%133")

}  // namespace camshaft::cuda::hopper
