// What the tactics for matmul and conv ask about their anchor.
#pragma once

#include <limits>

#include "backends/cpu/tactic.h"

namespace camshaft::cpu {

inline constexpr int64_t kAnyDepth = std::numeric_limits<int64_t>::max();

/// How many terms of each sum may be added up in float32. That is kAnyDepth for float32 and the half types. For small
/// integers it is as many as stay exact. It is 0 for all other types, and if an operand is empty.
int64_t float32_depth(const Site& site);

/// Whether a convolution has this many groups, and is not transposed.
bool is_plain_conv(const Node& conv, int64_t groups);

inline std::string noun_for(const Node& product) {
  return is_convolution(product.op()) ? "convolution" : "matrix product";
}

/// As threads_for(), for `rows` times `multiply_adds`.
int threads_for_products(const Site& site, int64_t rows, int64_t multiply_adds);

}  // namespace camshaft::cpu
