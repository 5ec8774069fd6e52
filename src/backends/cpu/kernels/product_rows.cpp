#include "backends/cpu/kernels/product_rows.h"

#include <algorithm>

#include "backends/cpu/kernels/sliding_window.h"

namespace camshaft::cpu {
namespace {

template <class T>
class MatrixRows final : public ProductRows<T> {
 public:
  MatrixRows(StridedOperand operand, const Ints& shape, const AxisSplit& split)
      : ProductRows<T>(std::move(operand), {split.outer, split.extent, 1, split.inner}),
        row_shape_(shape.begin(), shape.end() - 1) {}

  void locate(const Frame& frame, int thread, const T* operand, Range rows) const override {
    const T* const first = operand + offset_at(rows.first, row_shape_, this->strides());
    const int64_t pitch = this->strides().end()[-2];
    const T** const entries = this->table(frame, thread);
    for (int64_t row = 0; row < rows.count; ++row) entries[row] = first + row * pitch;
  }

 private:
  Ints row_shape_;
};

/// A segment is a whole line of taps, or one tap if the line has gaps. Only those that straddle the edge of the image
/// are copied.
template <class T>
class WindowRows final : public ProductRows<T> {
 public:
  WindowRows(StridedOperand image, const SlidingWindow& window, int64_t channels, int64_t segment_taps)
      : ProductRows<T>(std::move(image), {.rows = window.output_lines * window.output.back(),
                                          .segments = window.taps() / segment_taps,
                                          .segment_depth = segment_taps * channels}),
        window_(window),
        channels_(channels),
        segment_taps_(segment_taps) {}

  void reserve(Site& site, int64_t block_rows, int threads) override {
    ProductRows<T>::reserve(site, block_rows, threads);
    // Each tap beyond the first lets at most one more pixel straddle each end of a line.
    const int64_t lines = divide_up(block_rows, window_.output.back()) + 1;
    const int64_t straddling = std::min(block_rows, lines * 2 * (segment_taps_ - 1));
    patches_ = site.reserve_for<T>(straddling * window_.taps() * channels_, threads);
    padding_ = site.reserve_for<T>(segment_depth());
  }

  const T* get(const Frame& frame, T padding) const override {
    std::fill_n(padding_.in<T>(frame), segment_depth(), padding);
    return ProductRows<T>::get(frame, padding);
  }

  void locate(const Frame& frame, int thread, const T* image, Range rows) const override {
    const T* const padding = padding_.in<T>(frame);
    T* patch = patches_.in<T>(frame, thread);
    const int64_t width = window_.output.back();
    for (int64_t row = 0; row < rows.count;) {
      const int64_t position = rows.first + row;
      const Range pixels{position % width, std::min(width - position % width, rows.count - row)};
      const T** entries = this->table(frame, thread) + row;
      for (int64_t tap_line = 0; tap_line < window_.tap_lines; ++tap_line) {
        const int64_t line = window_.input_line(position / width, tap_line);
        for (int64_t tap = 0; tap < window_.size.back(); tap += segment_taps_, entries += rows.count) {
          if (line < 0) {
            std::fill_n(entries, pixels.count, padding);
          } else {
            locate_in_line(image + line * window_.input.back() * this->pixel_stride(), pixels, tap, padding, entries,
                           patch);
          }
        }
      }
      row += pixels.count;
    }
  }

 private:
  int64_t segment_depth() const { return this->shape().segment_depth; }

  void locate_in_line(const T* line, Range pixels, int64_t tap, const T* padding, const T** entries, T*& patch) const {
    const int64_t stride = window_.strides.back();
    const int64_t width = window_.input.back();
    int64_t start = window_.input_pixel(pixels.first, tap);
    for (int64_t i = 0; i < pixels.count; ++i, start += stride) {
      if (start >= 0 && start + segment_taps_ <= width) {
        entries[i] = line + start * this->pixel_stride();
        continue;
      }
      const int64_t first = std::max<int64_t>(start, 0);
      const int64_t inside = std::min(start + segment_taps_, width) - first;
      entries[i] = inside > 0 ? patch : padding;
      if (inside <= 0) continue;
      std::fill_n(patch, segment_depth(), *padding);
      std::copy_n(line + first * channels_, inside * channels_, patch + (first - start) * channels_);
      patch += segment_depth();
    }
  }

  SlidingWindow window_;
  int64_t channels_;
  int64_t segment_taps_;
  Scratch padding_;
  Scratch patches_;
};

}  // namespace

template <class T>
void ProductRows<T>::reserve(Site& site, int64_t block_rows, int threads) {
  table_ = site.reserve_for<const T*>(shape_.segments * block_rows, threads);
}

template <class T>
std::unique_ptr<ProductRows<T>> ProductRows<T>::of(Site& site) {
  const Ints shape = site.shape_of(site.anchor().operand(0));
  StridedOperand operand(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous,
                         std::is_same_v<T, float> ? DType::kFloat32 : DType::kUInt8);
  if (is_matrix_product(site.anchor().op())) {
    return std::make_unique<MatrixRows<T>>(std::move(operand), shape,
                                           split_at(shape, static_cast<int>(shape.size()) - 2));
  }
  const SlidingWindow window(site);
  const bool has_gaps = window.dilations.back() != 1 || operand.pixel_stride() != shape.back();
  return std::make_unique<WindowRows<T>>(std::move(operand), window, shape.back(), has_gaps ? 1 : window.size.back());
}

template class ProductRows<float>;
template class ProductRows<uint8_t>;

}  // namespace camshaft::cpu
