// The instruction sets that vector code is compiled for: AVX-512, AVX2 and SSE2, or NEON. Highway picks among them at
// run time. Include this before any of its headers.
#pragma once

#include <cstdint>

// Each target costs build time, and these add nothing to float32 arithmetic. Register blocking needs vectors of a fixed
// size, which rules out SVE.
#define HWY_DISABLED_TARGETS                                                                                    \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | HWY_NEON_BF16 | \
   HWY_ALL_SVE)

namespace camshaft::cpu {

/// Applies CAMSHAFT_CPU_ISA, which caps the instruction set, the first time that it is called.
void limit_instruction_set();

/// Whether the processor adds up products of bytes in one instruction, in vectors of this size, and may do so.
bool may_use_vnni(int64_t vector_bytes);

}  // namespace camshaft::cpu
