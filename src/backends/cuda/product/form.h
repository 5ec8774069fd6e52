// What a matmul or conv computes, whatever runs it and whatever is fused with it.
#pragma once

#include <optional>

#include "base/dtypes.h"
#include "ir/graph.h"
#include "ir/quantization.h"

namespace camshaft::cuda {

/// Tensor cores take rows and channels in packs of this many elements.
inline constexpr int kPackElements = 8;
/// Along k, a pack is 16 bytes.
inline int64_t depth_pack(DType dtype) { return size_of(dtype) == 1 ? 16 : size_of(dtype) == 4 ? 4 : kPackElements; }

/// A or B.
struct Factor {
  Value value;
  DType dtype = DType::kFloat32;  ///< As it is stored.
  /// If `value` unpacks constant weights that are quantized in blocks.
  std::optional<QuantizedBlocks> blocks;

  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
};

/// What makes a product an implicit GEMM: A is a channels-last image, and a row of B is [taps..., k].
struct Convolution {
  Window window;
  Dims input;  ///< The spatial extents, as are `output`'s.
  Dims output;
  bool is_transposed = false;  ///< B is then [groups * k, taps..., n].
  bool is_depthwise = false;   ///< Each output channel reads only the input channel of its own number.
};

/// For each of `batch` entries and `groups` groups, the m by n sums over k of A[i, l] * B[j, l]. A convolution also
/// sums over its taps. Its batch is the images, m is the output's pixels, and n and k are the channels of one group.
struct ProductForm {
  const Node* node = nullptr;
  Factor a;
  Factor b;
  DType sum_dtype = DType::kFloat32;     ///< In which the sums are taken.
  DType result_dtype = DType::kFloat32;  ///< To which they are rounded, if they are stored before the epilogue.
  Dim batch;
  Dim m;
  Dim n;
  Dim k;
  int64_t groups = 1;
  std::optional<Convolution> convolution;

  /// The result as one matrix, which has a row for each pixel of a convolution.
  Dim rows() const { return batch * m; }
  Dim columns() const { return n * groups; }
  /// An integer_matmul or integer_conv. By the time of grouping, its zero points are zero and B is int8.
  bool is_integer() const { return node->op() == Op::kIntegerMatmul || node->op() == Op::kIntegerConv; }
  /// That, or a float8_matmul or float8_conv.
  bool has_levels() const { return is_level_product(node->op()); }
  /// Whether both factors have one float type that tensor cores take.
  bool has_floats() const {
    return !has_levels() && (is_half(a.dtype) || a.dtype == DType::kFloat32) && b.dtype == a.dtype;
  }
  /// Whether n and k are fixed, and suit the tensor cores.
  bool has_whole_packs() const {
    return n.is_constant() && k.is_constant() && n.value() % kPackElements == 0 && k.value() % depth_pack(a.dtype) == 0;
  }
  bool is_depthwise() const { return convolution && convolution->is_depthwise; }
};

/// Nothing unless the node is a matmul or conv, or its form on levels.
std::optional<ProductForm> form_of(const Node& node);
bool is_depthwise(const Node& conv);

}  // namespace camshaft::cuda
