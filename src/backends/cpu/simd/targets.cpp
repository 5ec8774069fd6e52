#include "backends/cpu/simd/targets.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdlib>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace camshaft::cpu {
namespace {

std::string_view given_limit() {
  const char* const limit = std::getenv("CAMSHAFT_CPU_ISA");
  return limit != nullptr ? limit : "";
}

/// Highway gives better targets lower bits.
int64_t targets_above(std::string_view limit) {
  if (limit.empty() || limit == "avx512" || limit == "avx512_no_vnni") return 0;
  if (limit == "avx2" || limit == "avx2_vnni") return HWY_AVX2 - 1;
  if (limit == "sse2") return HWY_SSE2 - 1;
  throw Error(fmt::format("CAMSHAFT_CPU_ISA is \"{}\"", limit),
              "set it to avx512, avx512_no_vnni, avx2_vnni, avx2 or sse2, or unset it");
}

}  // namespace

void limit_instruction_set() {
  [[maybe_unused]] static const bool is_applied = [] {
    if (const int64_t unwanted = targets_above(given_limit())) hwy::DisableTargets(unwanted);
    return true;
  }();
}

bool may_use_vnni([[maybe_unused]] int64_t vector_bytes) {
#ifdef __x86_64__
  if (given_limit() == "avx2" || given_limit() == "avx512_no_vnni") return false;
  const bool is_wide = vector_bytes == 64;
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid_count(7, is_wide ? 0 : 1, &a, &b, &c, &d);
  return (is_wide ? c & bit_AVX512VNNI : a & bit_AVXVNNI) != 0;
#else
  return false;
#endif
}

}  // namespace camshaft::cpu
