// What the Hopper tensor-core kernels compute. docs/hopper-kernels.md describes how.
#pragma once

#include <cstdint>
#include <optional>

namespace camshaft::cuda::hopper {

/// A's type. B has it too, except that beside an integer it is int8, and the sums are int32. kTf32 is floats that
/// may be rounded, and kFloat32 is floats that are split into three products.
enum class Element { kHalf, kBFloat16, kInt8, kUInt8, kFloat8, kTf32, kFloat32 };

constexpr int64_t bytes_of(Element element) {
  switch (element) {
    case Element::kTf32:
    case Element::kFloat32: return 4;
    case Element::kHalf:
    case Element::kBFloat16: return 2;
    case Element::kInt8:
    case Element::kUInt8:
    case Element::kFloat8: return 1;
  }
  return 0;
}

/// One spatial axis of a convolution. The padding after the input is whatever `output` implies.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
};

struct Convolution {
  Axis height;
  Axis width;
  int64_t line_stride = 0;  ///< Elements between vertically adjacent input pixels.
};

/// The mean and inverse deviation of what the epilogue returns, for each batch entry and group of channels.
struct Statistics {
  int64_t groups = 1;
  /// Column j holds channel j % channels. It is n, unless a row holds several pixels (a sub-pixel convolution).
  int64_t channels = 0;
  float epsilon = 0;
};

/// The product D[b, i, j] = sum over l of A[b, i, l] * B[b, j, l], whose epilogue sees row b * m + i and column j.
///
/// With `convolution`, A is a channels-last image: `batch` counts images, `m` is the output's height * width, `k` is
/// the number of input channels, `a_row_stride` is the distance between horizontally adjacent pixels (they may
/// overlap), and a row of B is [height taps, width taps, k]. With `groups`, `n` and `k` are those of one group.
///
/// Strides count elements. They, `k` and both operands' addresses are multiples of 16 bytes, and `n` is one of 8.
struct Gemm {
  Element element = Element::kHalf;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t groups = 1;  ///< Of a convolution without statistics.
  int64_t a_row_stride = 0;
  int64_t a_batch_stride = 0;  ///< Ignored when `batch` is 1.
  int64_t b_row_stride = 0;
  int64_t b_batch_stride = 0;  ///< 0 when the whole batch shares B.
  std::optional<Convolution> convolution;
  std::optional<Statistics> statistics;
  bool transforms_a = false;  ///< A passes through a function of its batch entry and channel on the way in.
  /// The columns that fill a store of 16 bytes: 4, 8 or 16, of which `n` is a multiple. The epilogue takes 8 too.
  int result_pack = 8;
  bool b_is_constant = false;  ///< B may be read before the preceding kernel has ended.

  // Hints that only order the candidates, both for one element of D.
  int epilogue_instructions = 2;  ///< About 2 for bias and ReLU, 8 for SiLU, 12 for a fast GELU.
  int epilogue_bytes = 2;         ///< Read and written: 2 for a 16-bit result, 4 with a residual.
};

/// Whether the kernels can compute `gemm`. Empty GEMMs are not supported: there is nothing to launch.
bool supports(const Gemm& gemm);

}  // namespace camshaft::cuda::hopper
