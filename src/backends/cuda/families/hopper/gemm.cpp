#include "backends/cuda/families/hopper/gemm.h"

#include <algorithm>
#include <initializer_list>

#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

// Indices have 31 bits. The rest is room for the positions and tiles that reach past the output.
constexpr int64_t kMaxCount = int64_t{1} << 27;

/// Whether every factor is positive and their product is at most `limit`.
bool is_count(std::initializer_list<int64_t> factors, int64_t limit = kMaxCount) {
  for (const int64_t factor : factors) {
    if (factor < 1 || factor > limit) return false;
    limit /= factor;
  }
  return true;
}

bool is_stride(int64_t elements, Element element) {
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  return elements >= 0 && elements % (16 / bytes_of(element)) == 0 &&
         elements < kMaxBytes / (kPackColumns * bytes_of(element));
}

/// The copy engine takes the window's first and last place as signed bytes, and a tap's offset as an unsigned one.
bool is_supported(const Axis& axis) {
  constexpr int64_t kMaxCorner = 120;
  if (!is_count({axis.input}) || !is_count({axis.output}) || !is_count({axis.stride}, 8)) return false;
  if (!is_count({axis.taps, axis.dilation}) || (axis.taps - 1) * axis.dilation > 255) return false;
  if (axis.pad_before < -kMaxCorner || axis.pad_before > kMaxCorner) return false;
  const int64_t overhang = (axis.output - 1) * axis.stride - axis.pad_before - (axis.input - 1);
  return overhang >= -kMaxCorner && overhang <= kMaxCorner;
}

bool is_supported(const Convolution& filter, const Gemm& gemm) {
  return is_supported(filter.height) && is_supported(filter.width) && is_stride(filter.line_stride, gemm.element) &&
         gemm.m == filter.height.output * filter.width.output && gemm.b_batch_stride == 0 &&
         is_count({filter.height.taps, filter.width.taps, gemm.k});
}

bool is_supported(const Statistics& statistics, const Gemm& gemm) {
  return is_count({statistics.groups}) && is_count({statistics.channels}) && gemm.n % statistics.channels == 0 &&
         statistics.channels % statistics.groups == 0;
}

}  // namespace

bool supports(const Gemm& gemm) {
  if (!is_count({gemm.batch, gemm.m}) || !is_count({gemm.groups, gemm.k})) return false;
  if (!is_count({gemm.batch, divide_up(gemm.m, kInstructionRows), gemm.groups, gemm.n})) return false;
  if (gemm.groups > 1 && (!gemm.convolution || gemm.statistics || gemm.transforms_a)) return false;
  if (gemm.n % kPackColumns != 0 || (gemm.transforms_a && (bytes_of(gemm.element) == 1 || splits_floats(gemm))))
    return false;
  const auto strides = {gemm.k, gemm.a_row_stride, gemm.b_row_stride, gemm.b_batch_stride,
                        gemm.batch > 1 ? gemm.a_batch_stride : 0};
  if (!std::all_of(strides.begin(), strides.end(), [&](int64_t stride) { return is_stride(stride, gemm.element); }))
    return false;
  if (gemm.convolution && !is_supported(*gemm.convolution, gemm)) return false;
  return !gemm.statistics || is_supported(*gemm.statistics, gemm);
}

}  // namespace camshaft::cuda::hopper
