// How an anchor's kernel gets its operands and hands over its results. These classes run the elemental nodes around the
// anchor and convert between stored and compute types, so kernels see only plain arrays of one type.
#pragma once

#include <optional>

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// An operand as one of the group's inputs under strides, in elements. Axes of extent 1 have stride 0.
struct InputView {
  int slot = 0;
  int64_t offset = 0;
  Ints strides;
};
std::optional<InputView> input_view(const Site& site, Value operand);
/// Row-major strides, as an InputView has them.
Ints dense_strides(const Ints& shape);

/// An operand that is read a piece at a time.
class Reader {
 public:
  /// With a permutation, positions are those of the operand's transpose.
  Reader(const Site& site, Value operand, DType dtype, const Ints& permutation = {});

  /// Whether the elements are in memory as they are, so that no buffer is needed.
  bool is_in_place() const { return !program_; }
  /// The elements: where they are stored, or else computed into `buffer`.
  const void* read(const Frame& frame, Range range, void* buffer) const;
  const void* read_all(const Frame& frame, int threads, void* buffer) const;

 private:
  std::optional<TileProgram> program_;
  int slot_ = 0;
  int64_t offset_ = 0;
  int64_t element_bytes_;
};

/// An operand that is needed whole, in row-major order.
class DenseOperand {
 public:
  DenseOperand(Site& site, Value operand, DType dtype);

  template <class T = void>
  const T* get(const Frame& frame) const {
    return static_cast<const T*>(reader_.read_all(frame, threads_, buffer_.in(frame)));
  }

 private:
  Reader reader_;
  Scratch buffer_;
  int threads_;
};

/// An operand that is needed whole, under whatever strides it has.
class StridedOperand {
 public:
  enum class Rows : uint8_t { kAny, kContiguous };
  StridedOperand(Site& site, Value operand, Rows rows, DType dtype = DType::kFloat32);

  /// In elements. Axes of extent 1 have stride 0.
  const Ints& strides() const { return view_.strides; }
  /// Of an image that a window slides over, whose pixels the fusion rules keep at equal steps.
  int64_t pixel_stride() const { return pixel_stride_; }

  template <class T = float>
  const T* get(const Frame& frame) const {
    const void* const base = converted_ ? converted_->get(frame) : frame.inputs[view_.slot];
    return static_cast<const T*>(advance(base, view_.offset * element_bytes_));
  }

 private:
  std::optional<DenseOperand> converted_;
  InputView view_;
  int64_t element_bytes_ = 0;
  int64_t pixel_stride_ = 0;
};

/// A result that is handed over a piece at a time, as `dtype`. Each piece goes through the epilogue while it is hot.
class Writer {
 public:
  Writer(const Site& site, DType dtype, int result = 0);
  /// For write_block(). The result is taken to have the shape `dims`, whose last axis holds the columns.
  Writer(const Site& site, DType dtype, const Dims& dims);

  /// The best place for the piece that begins at `first`: the output itself if it has no epilogue, or else `buffer`.
  void* target(const Frame& frame, int64_t first, void* buffer) const;
  void write(const Frame& frame, Range range, const void* values) const;
  void write_block(const Frame& frame, Range rows, Range columns, TileView values) const;
  /// Adds the memory that write_block() would stream through.
  void look_ahead(const Frame& frame, Range rows, Range columns, Lookahead& lookahead) const;
  void write_all(const Frame& frame, int threads, const void* values) const;

 private:
  std::optional<TileProgram> program_;
  int result_ = 0;
  int64_t element_bytes_;
  int64_t columns_ = 0;
};

/// A result that is computed whole, and then goes through the epilogue.
class DenseResult {
 public:
  DenseResult(Site& site, DType dtype, int result = 0);

  template <class T = void>
  T* target(const Frame& frame) const {
    return buffer_ ? buffer_->in<T>(frame) : static_cast<T*>(frame.outputs[result_]);
  }
  void finish(const Frame& frame) const { writer_.write_all(frame, threads_, target(frame)); }

 private:
  Writer writer_;
  std::optional<Scratch> buffer_;
  int result_;
  int threads_;
};

}  // namespace camshaft::cpu
