#include "backends/cpu/simd/targets.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdlib>
#include <string_view>

namespace camshaft::cpu {
namespace {

/// Highway gives better targets lower bits.
int64_t targets_above(std::string_view limit) {
  if (limit.empty() || limit == "avx512") return 0;
  if (limit == "avx2") return HWY_AVX2 - 1;
  if (limit == "sse2") return HWY_SSE2 - 1;
  throw Error(fmt::format("CAMSHAFT_CPU_ISA is \"{}\"", limit), "set it to avx512, avx2 or sse2, or unset it");
}

}  // namespace

void limit_instruction_set() {
  [[maybe_unused]] static const bool is_applied = [] {
    const char* const limit = std::getenv("CAMSHAFT_CPU_ISA");
    if (const int64_t unwanted = targets_above(limit != nullptr ? limit : "")) hwy::DisableTargets(unwanted);
    return true;
  }();
}

}  // namespace camshaft::cpu
