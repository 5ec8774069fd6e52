// The right-hand side of a product, cut into the panels that ProductKernels::multiply reads.
#pragma once

#include <optional>

#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_products.h"

namespace camshaft::cpu {

/// Where the panels of a [columns, depth] matrix lie. Each is `depth` rows of whole vectors, and only the last may be
/// narrow.
class PanelLayout {
 public:
  PanelLayout(int64_t columns, int64_t depth, int64_t panel_columns = product_kernels().panel_columns)
      : columns_{columns, panel_columns}, padded_columns_(product_kernels().padded(columns)), depth_(depth) {}

  int64_t count() const { return columns_.count(); }
  int64_t depth() const { return depth_; }
  int64_t padded_columns() const { return padded_columns_; }
  /// Floats in all the panels.
  int64_t size() const { return padded_columns_ * depth_; }

  Range columns(int64_t panel) const { return columns_[panel]; }
  Range columns_of(Range panels) const {
    const int64_t first = columns(panels.first).first;
    return {first, columns(panels.end() - 1).end() - first};
  }
  int64_t width(int64_t panel) const { return std::min(columns_.size, padded_columns_ - panel * columns_.size); }
  int64_t offset(int64_t panel) const { return panel * columns_.size * depth_; }

  void pack(const StridedMatrix& matrix, int64_t panel, float* panels) const;
  void pack_all(const StridedMatrix& matrix, float* panels) const;

 private:
  Partition columns_;
  int64_t padded_columns_;
  int64_t depth_;
};

/// The second operand of a matmul or conv, as panels. A constant is packed once, in a form that suits every shape, and
/// anything else at each run.
class PanelOperand {
 public:
  /// Panels are halved in width, down to `least_vectors`, while they are too few for each of the threads to have one of
  /// `row_blocks`. That changes no result.
  explicit PanelOperand(Site& site, int64_t row_blocks = kMaxThreads, int least_vectors = 1,
                        bool may_pack_late = false);

  const PanelLayout& layout() const { return layout_; }
  /// Whether the kernel packs each part as it needs it. get() and offset_of() then refer to the operand as it lies.
  bool packs_late() const { return packs_late_; }
  void pack_part(const float* matrix, int64_t panel, Range depth, float* part) const;
  /// The panels of every matrix.
  const float* get(const Frame& frame) const;
  /// Where those of one matrix of the batch begin.
  int64_t offset_of(int64_t matrix) const;

 private:
  int64_t packed_matrices() const;
  void pack(const float* source, float* panels) const;
  void pack_constant(Site& site, const Tensor& constant, int64_t offset);
  void set_strides(const Site& site, const Ints& strides);

  PanelLayout layout_;
  int threads_;
  Ints batch_;
  /// The batch with 1 for each axis along which the matrix repeats.
  Ints distinct_;
  Ints batch_strides_;
  Ints packed_strides_;
  StridedMatrix matrix_;
  const float* constant_ = nullptr;
  std::optional<StridedOperand> source_;
  bool packs_late_ = false;
  Scratch buffer_;
};

}  // namespace camshaft::cpu
