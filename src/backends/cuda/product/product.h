// The one description of a group that a matmul or conv anchors. It is worked out once, and names no architecture.
#pragma once

#include <memory>
#include <optional>

#include "backends/cuda/product/channel_transform.h"
#include "backends/cuda/product/epilogue.h"
#include "backends/cuda/product/form.h"
#include "backends/cuda/product/matrix_layout.h"
#include "backends/cuda/product/summary.h"

namespace camshaft::cuda {

/// Where a factor lies. The rows of an image are its pixels.
struct FactorPlace : MatrixLayout {
  int slot = 0;  ///< Among the group's inputs.
  Dim offset;    ///< In elements.
  bool is_constant = false;
};

/// Where a result goes, as a matrix.
struct ResultPlace {
  DType dtype = DType::kFloat32;
  /// In elements. Absent if the rows are not contiguous, or not evenly spaced.
  std::optional<Dim> row_stride;
};

struct Product : ProductForm {
  /// Absent for a factor that the group computes, or that these strides cannot describe.
  std::optional<FactorPlace> a_place;
  std::optional<FactorPlace> b_place;
  /// Whether the group has a prologue: it computes A, which is otherwise a view of an input.
  bool computes_a = false;
  /// Whether it unpacks B's blocks.
  bool computes_b = false;
  /// The prologue, if it has this form. `a_place` is then that of its source.
  std::optional<ChannelTransform> prologue;
  Epilogue epilogue;
  /// Whether that makes one column of each two.
  bool has_pairs = false;
  std::optional<Summary> summary;
  /// Of the epilogue's result, which is the group's first output, as a matrix of rows() by columns().
  ResultPlace result;
  /// Whether fp32 factors may be rounded to tf32.
  bool allows_tf32 = false;

  /// If a prologue or summary goes by image, so that no tile may hold rows of two.
  std::optional<Dim> images() const {
    return summary ? std::optional(summary->images) : prologue ? std::optional(prologue->images) : std::nullopt;
  }
  bool agrees_on_images() const { return !prologue || prologue->images == images(); }
  /// The columns that a thread should finish at once, so that it stores 16 bytes: 4, 8 or 16. For whole packs.
  int result_pack() const;
};

/// Null unless the group's anchor is a matmul or conv.
std::shared_ptr<const Product> describe_product(const KernelGroup& group, bool allows_tf32);

}  // namespace camshaft::cuda
