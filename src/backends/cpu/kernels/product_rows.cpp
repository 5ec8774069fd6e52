#include "backends/cpu/kernels/product_rows.h"

#include <algorithm>

#include "backends/cpu/kernels/sliding_window.h"

namespace camshaft::cpu {
namespace {

class MatrixRows final : public ProductRows {
 public:
  MatrixRows(StridedOperand operand, const Ints& shape, const AxisSplit& split)
      : ProductRows(std::move(operand), {split.outer, split.extent, 1, split.inner}),
        row_shape_(shape.begin(), shape.end() - 1) {}

  void locate(const Frame& frame, int thread, const float* operand, Range rows) const override {
    const float* const first = operand + offset_at(rows.first, row_shape_, strides());
    const int64_t pitch = strides().end()[-2];
    const float** const entries = table(frame, thread);
    for (int64_t row = 0; row < rows.count; ++row) entries[row] = first + row * pitch;
  }

 private:
  Ints row_shape_;
};

/// A segment is a whole line of taps, or one tap if the line has gaps. Only those that straddle the edge of the image
/// are copied.
class WindowRows final : public ProductRows {
 public:
  WindowRows(StridedOperand image, const SlidingWindow& window, int64_t channels, int64_t segment_taps)
      : ProductRows(std::move(image), {.rows = window.output_lines * window.output.back(),
                                       .segments = window.taps() / segment_taps,
                                       .segment_depth = segment_taps * channels}),
        window_(window),
        channels_(channels),
        segment_taps_(segment_taps),
        zeros_(shape().segment_depth) {}

  void reserve(Site& site, int64_t block_rows, int threads) override {
    ProductRows::reserve(site, block_rows, threads);
    // Each tap beyond the first lets at most one more pixel straddle each end of a line.
    const int64_t lines = divide_up(block_rows, window_.output.back()) + 1;
    const int64_t straddling = std::min(block_rows, lines * 2 * (segment_taps_ - 1));
    patches_ = site.reserve(straddling * window_.taps() * channels_, DType::kFloat32, threads);
  }

  void locate(const Frame& frame, int thread, const float* image, Range rows) const override {
    float* patch = patches_.in<float>(frame, thread);
    const int64_t width = window_.output.back();
    for (int64_t row = 0; row < rows.count;) {
      const int64_t position = rows.first + row;
      const Range pixels{position % width, std::min(width - position % width, rows.count - row)};
      const float** entries = table(frame, thread) + row;
      for (int64_t tap_line = 0; tap_line < window_.tap_lines; ++tap_line) {
        const int64_t line = window_.input_line(position / width, tap_line);
        for (int64_t tap = 0; tap < window_.size.back(); tap += segment_taps_, entries += rows.count) {
          if (line < 0) {
            std::fill_n(entries, pixels.count, zeros_.data());
          } else {
            locate_in_line(image + line * window_.input.back() * pixel_stride(), pixels, tap, entries, patch);
          }
        }
      }
      row += pixels.count;
    }
  }

 private:
  void locate_in_line(const float* line, Range pixels, int64_t tap, const float** entries, float*& patch) const {
    const int64_t stride = window_.strides.back();
    const int64_t width = window_.input.back();
    int64_t start = window_.input_pixel(pixels.first, tap);
    for (int64_t i = 0; i < pixels.count; ++i, start += stride) {
      if (start >= 0 && start + segment_taps_ <= width) {
        entries[i] = line + start * pixel_stride();
        continue;
      }
      const int64_t first = std::max<int64_t>(start, 0);
      const int64_t inside = std::min(start + segment_taps_, width) - first;
      entries[i] = inside > 0 ? patch : zeros_.data();
      if (inside <= 0) continue;
      std::fill_n(patch, zeros_.size(), 0.0F);
      std::copy_n(line + first * channels_, inside * channels_, patch + (first - start) * channels_);
      patch += zeros_.size();
    }
  }

  SlidingWindow window_;
  int64_t channels_;
  int64_t segment_taps_;
  std::vector<float> zeros_;
  Scratch patches_;
};

}  // namespace

void ProductRows::reserve(Site& site, int64_t block_rows, int threads) {
  table_ = site.reserve_for<const float*>(shape_.segments * block_rows, threads);
}

std::unique_ptr<ProductRows> ProductRows::of(Site& site) {
  const Ints shape = site.shape_of(site.anchor().operand(0));
  StridedOperand operand(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous);
  if (site.anchor().op() == Op::kMatmul) {
    return std::make_unique<MatrixRows>(std::move(operand), shape, split_at(shape, static_cast<int>(shape.size()) - 2));
  }
  const SlidingWindow window(site);
  const bool has_gaps = window.dilations.back() != 1 || operand.pixel_stride() != shape.back();
  return std::make_unique<WindowRows>(std::move(operand), window, shape.back(), has_gaps ? 1 : window.size.back());
}

}  // namespace camshaft::cpu
