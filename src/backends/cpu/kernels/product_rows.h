// The left-hand side of a product. A matmul's rows and a convolution's windows are both read where they lie, through
// a table of addresses, so one kernel serves both and nothing is unfolded.
#pragma once

#include <memory>

#include "backends/cpu/operands.h"

namespace camshaft::cpu {

/// `matrices` of `rows` rows, each of which is a chain of equally long segments.
struct RowShape {
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t segments = 1;
  int64_t segment_depth = 0;
};

/// Of floats or of unsigned bytes.
template <class T>
class ProductRows {
 public:
  /// For a matmul, or a convolution that has one group and is not transposed.
  static std::unique_ptr<ProductRows> of(Site& site);
  virtual ~ProductRows() = default;

  const RowShape& shape() const { return shape_; }
  /// Must be called once, before any run.
  virtual void reserve(Site& site, int64_t block_rows, int threads);

  /// Called once in each run, before the rest. `padding` is what a window finds outside the image.
  virtual const T* get(const Frame& frame, T /*padding*/) const { return operand_.get<T>(frame); }
  /// Fills the thread's table for a block within one matrix, whose rows are numbered across all the matrices.
  virtual void locate(const Frame& frame, int thread, const T* operand, Range rows) const = 0;
  /// Segment s of the block's row r begins at table[s * rows.count + r].
  const T** table(const Frame& frame, int thread) const { return table_.in<const T*>(frame, thread); }

 protected:
  ProductRows(StridedOperand operand, const RowShape& shape) : shape_(shape), operand_(std::move(operand)) {}
  int64_t pixel_stride() const { return operand_.pixel_stride(); }
  const Ints& strides() const { return operand_.strides(); }

 private:
  RowShape shape_;
  StridedOperand operand_;
  Scratch table_;
};

}  // namespace camshaft::cpu
