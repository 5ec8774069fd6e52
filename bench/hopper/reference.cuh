// Plain kernels that make inputs and judge results.
#pragma once

/// Laid out as the host's hopper::Axis is.
struct Axis {
  int64_t input, output, taps, stride, dilation, pad_before;
};

struct Reference {
  Axis height, width;
  int64_t rows, n, k, a_row_stride, a_line_stride, a_batch_stride, b_row_stride, b_batch_stride;
  int64_t transform;  ///< 0 for none, 1 for Relu, 2 for Silu.
  int64_t row_step;   ///< Large products are recomputed only on every row_step-th row, counted from the last.
};

INLINE int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

/// Roughly normal values.
extern "C" __global__ void fill(Element* to, float deviation, float mean) {
  uint64_t bits = uint64_t(to + thread_index()) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  bits ^= bits >> 32;
  const float sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff);
  to[thread_index()] = narrow<Element>((sum / 32768 - 3) * deviation + mean);
}

extern "C" __global__ void multiply(Reference r, const Element* a, const Element* b, const Element* affines,
                                    float* expected) {
  const int64_t row = r.rows - 1 - thread_index() / r.n * r.row_step, column = thread_index() % r.n;
  if (row < 0) return;
  const int64_t entry = row / r.width.output / r.height.output;
  float sum = 0;
  for (int tap = 0; tap < r.height.taps * r.width.taps; ++tap) {
    const int64_t y = row / r.width.output % r.height.output * r.height.stride - r.height.pad_before +
                      tap / r.width.taps * r.height.dilation;
    const int64_t x =
        row % r.width.output * r.width.stride - r.width.pad_before + tap % r.width.taps * r.width.dilation;
    if (y < 0 || y >= r.height.input || x < 0 || x >= r.width.input) continue;
    for (int k = 0; k < r.k; k += 8) {
      auto left = widen(load<8>(a + entry * r.a_batch_stride + y * r.a_line_stride + x * r.a_row_stride + k));
      if (r.transform != 0) {
        const Affine affine = fetch_affine(affines, entry, k);
        left = widen(
            narrow<Element>(r.transform == 1 ? apply_affine<Relu>(left, affine) : apply_affine<Silu>(left, affine)));
      }
      const auto right = widen(load<8>(b + entry * r.b_batch_stride + column * r.b_row_stride + tap * r.k + k));
      for (int lane = 0; lane < 8; ++lane) sum += left[lane] * right[lane];
    }
  }
  expected[thread_index()] = sum;
}

constexpr float kRounding = kSame<Element, Half> ? 0x1p-10f : 0x1p-7f;

/// Counts results that are wrong or still NaN, and writes past the end.
template <class Kind>
INLINE void compare(const Reference& r, const Tensors& tensors, const float* expected, uint32_t* errors) {
  const uint32_t index = thread_index(), row = index / tensors.columns, column = index % tensors.columns;
  const float actual = widen(tensors.result[index]);
  bool is_right = (actual == actual) == (row < r.rows);
  const uint32_t from_last = r.rows - 1 - row;
  if (row < r.rows && from_last % uint32_t(r.row_step) == 0) {
    const float sum = expected[from_last / r.row_step * r.n + column] + widen(tensors.bias[column]);
    const float wanted = Kind::activate(sum + (Kind::kHasResidual ? widen(tensors.residual[index]) : 0));
    is_right = fabsf(actual - wanted) <= kRounding * fabsf(wanted) + 2e-3f;
  }
  if (!is_right) atomicAdd(errors, 1);
}

#define DEFINE_COMPARE(Kind)                                                                                        \
  extern "C" __global__ void compare##Kind(Reference r, Tensors tensors, const float* expected, uint32_t* errors) { \
    compare<Kind>(r, tensors, expected, errors);                                                                    \
  }
DEFINE_COMPARE(Bias)
DEFINE_COMPARE(Residual)
DEFINE_COMPARE(Silu)
DEFINE_COMPARE(Gelu)

/// One block recomputes one group's statistics from the stored results, in double precision.
extern "C" __global__ void compare_statistics(Tensors tensors, uint32_t rows, uint32_t channels, uint32_t groups,
                                              const float* statistics, uint32_t* errors) {
  __shared__ double totals[2];
  if (threadIdx.x < 2) totals[threadIdx.x] = 0;
  __syncthreads();
  const uint32_t width = channels / groups, count = rows * (tensors.columns / groups);
  const Element* first = tensors.result + blockIdx.x / groups * rows * tensors.columns + blockIdx.x % groups * width;
  double sum = 0, squares = 0;
  for (uint32_t index = threadIdx.x; index < count; index += blockDim.x) {
    const double value = widen(first[index / width * channels + index % width]);
    sum += value, squares += value * value;
  }
  for (int bit = 16; bit > 0; bit /= 2) {
    sum += __shfl_xor_sync(kAllLanes, sum, bit), squares += __shfl_xor_sync(kAllLanes, squares, bit);
  }
  if (threadIdx.x % kWarpSize == 0) atomicAdd(&totals[0], sum), atomicAdd(&totals[1], squares);
  __syncthreads();
  const double mean = totals[0] / count, variance = totals[1] / count - mean * mean + 1e-5;
  // The kernel saw the results before they were rounded.
  const double step = kRounding * (fabs(mean) + sqrt(variance)), noise = 2 * step / sqrt(double(count));
  const double inverse = statistics[gridDim.x + blockIdx.x];
  const bool is_right =
      fabs(statistics[blockIdx.x] - mean) < noise + 1e-4 &&
      fabs(1 / (inverse * inverse) - variance) < step * step / 8 + 2 * noise * sqrt(variance) + 1e-4 * variance;
  if (threadIdx.x == 0 && !is_right) atomicAdd(errors + 1, 1);
}
