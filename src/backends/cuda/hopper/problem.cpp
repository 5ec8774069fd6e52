#include "backends/cuda/hopper/problem.h"

#include <algorithm>
#include <initializer_list>

#include "backends/cuda/hopper/layout.h"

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

bool is_stride(int64_t elements) {
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  return elements >= 0 && elements % kPackColumns == 0 && elements < kMaxBytes / (kPackColumns * kElementBytes);
}

/// The copy engine takes the window's first and last place as signed bytes, and a tap's offset as an unsigned one.
bool is_supported(const Axis& axis) {
  constexpr int64_t kMaxCorner = 120;  // Leaves room for fused taps.
  if (!is_count({axis.input}) || !is_count({axis.output}) || !is_count({axis.stride}, 8)) return false;
  if (!is_count({axis.taps, axis.dilation}) || (axis.taps - 1) * axis.dilation > 255) return false;
  if (axis.pad_before < -kMaxCorner || axis.pad_before > kMaxCorner) return false;
  const int64_t overhang = (axis.output - 1) * axis.stride - axis.pad_before - (axis.input - 1);
  return overhang >= -kMaxCorner && overhang <= kMaxCorner;
}

bool is_supported(const Convolution& filter, const Problem& problem) {
  return is_supported(filter.height) && is_supported(filter.width) && is_stride(filter.line_stride) &&
         problem.m == filter.height.output * filter.width.output && problem.b_batch_stride == 0 &&
         is_count({filter.height.taps, filter.width.taps, problem.k});
}

bool is_supported(const Statistics& statistics, const Problem& problem) {
  return is_count({statistics.groups}) && is_count({statistics.channels}) && problem.n % statistics.channels == 0 &&
         statistics.channels % statistics.groups == 0;
}

}  // namespace

bool supports(const Problem& problem) {
  if (!is_count({problem.batch, problem.m}) || !is_count({problem.groups, problem.k})) return false;
  if (!is_count({problem.batch, divide_up(problem.m, kInstructionRows), problem.groups, problem.n})) return false;
  if (problem.groups > 1 && (!problem.convolution || problem.statistics || problem.transforms_a)) return false;
  const auto strides = {problem.n,
                        problem.k,
                        problem.a_row_stride,
                        problem.b_row_stride,
                        problem.b_batch_stride,
                        problem.batch > 1 ? problem.a_batch_stride : 0};
  if (!std::all_of(strides.begin(), strides.end(), is_stride)) return false;
  if (problem.convolution && !is_supported(*problem.convolution, problem)) return false;
  return !problem.statistics || is_supported(*problem.statistics, problem);
}

}  // namespace camshaft::cuda::hopper
