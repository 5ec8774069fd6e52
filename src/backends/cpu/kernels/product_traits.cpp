#include "backends/cpu/kernels/product_traits.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/threads.h"
#include "ir/builder.h"
#include "plan/coordinates.h"

namespace camshaft::cpu {
namespace {

/// A bound on the absolute values of an integer tensor, such as a quantized one less its zero point.
double magnitude_of(Value value, int levels = 6) {
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  if (value.dtype() == DType::kInt8) return 128;
  if (value.dtype() == DType::kUInt8) return 255;
  if (value.dtype() != DType::kInt32 || levels == 0) return kUnknown;
  if (const Tensor* const constant = constant_of(value)) {
    int64_t largest = 0;
    for (const int64_t element : constant->elements<int32_t>()) largest = std::max(largest, std::abs(element));
    return static_cast<double>(largest);
  }
  const auto of_operand = [&](int position) { return magnitude_of(value.operand(position), levels - 1); };
  if (value.is_map(ScalarFunction::kAdd) || value.is_map(ScalarFunction::kSub)) return of_operand(0) + of_operand(1);
  return is_reindexing(value.op()) || value.is_map(ScalarFunction::kCast) ? of_operand(0) : kUnknown;
}

}  // namespace

int64_t float32_depth(const Site& site) {
  const Node& node = site.anchor();
  if (site.count_of(node.operand(0)) == 0 || site.count_of(node.operand(1)) == 0) return 0;
  const DType dtype = compute_type(node.result().dtype());
  if (dtype != DType::kInt32) return dtype == DType::kFloat32 ? kAnyDepth : 0;
  constexpr double kLargestExact = 1 << std::numeric_limits<float>::digits;
  const double term = std::max(magnitude_of(node.operand(0)), 1.0) * std::max(magnitude_of(node.operand(1)), 1.0);
  return static_cast<int64_t>(kLargestExact / term);
}

bool is_plain_conv(const Node& conv, int64_t groups) {
  return !conv.attributes().flag("transposed") && conv.attributes().integer("groups") == groups;
}

int threads_for_products(const Site& site, int64_t rows, int64_t multiply_adds) {
  constexpr int64_t kMultiplyAddsPerCopy = 8;
  constexpr int64_t kPlenty = int64_t{1} << 30;
  return threads_for(std::min(rows, kPlenty) * std::min(multiply_adds, kPlenty) / kMultiplyAddsPerCopy, site.threads());
}

}  // namespace camshaft::cpu
