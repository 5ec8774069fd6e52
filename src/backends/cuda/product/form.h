// What a matmul or conv computes, whatever runs it and whatever is fused with it.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace camshaft::cuda {

/// Tensor cores take rows and channels in packs of this many elements.
inline constexpr int kPackElements = 8;

/// A factor's stored numbers stand for (number - zero point) * scale.
struct Scale {
  Value scales;       ///< [rows, blocks], where an extent of 1 serves them all.
  Value zero_points;  ///< Shaped likewise. Null if they are all zero.
  int64_t block = 0;  ///< The elements of k that share a scale, or 0 for the whole row.
};

/// A or B.
struct Factor {
  Value value;
  DType dtype = DType::kFloat32;  ///< As it is stored.
  std::optional<Scale> scale;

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
  bool is_depthwise() const { return convolution && convolution->is_depthwise; }
};

/// Nothing unless the node is a matmul or conv.
std::optional<ProductForm> form_of(const Node& node);
bool is_depthwise(const Node& conv);

}  // namespace camshaft::cuda
