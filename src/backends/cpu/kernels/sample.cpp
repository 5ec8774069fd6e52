// Weighted sums of an image's pixels, at a cost that follows each sum's own number of pixels.
#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

/// About what one task writes.
constexpr int64_t kTaskElements = 4096;
constexpr int kAnyChannels = 0;
/// Single points may lie anywhere, so their pixels are fetched this far ahead.
constexpr int64_t kPointsAhead = 16;

/// The pixel where a row and a column meet.
WeightedRow operator*(const WeightedRow& row, const WeightedRow& column) {
  return {row.offset + column.offset, row.weight * column.weight};
}

/// The indices and weights along one axis of the image.
class TapTable {
 public:
  TapTable(Site& site, int axis, int threads)
      : node_(site.anchor()),
        extent_(site.shape_of(node_.operand(0))[axis]),
        stride_(split_at(site.shape_of(node_.operand(0)), axis).inner),
        length_(site.shape_of(node_.operand(2 * axis)).back()),
        indices_(site, node_.operand(2 * axis), StridedOperand::Rows::kAny, DType::kInt64),
        weights_(site, node_.operand(2 * axis + 1), StridedOperand::Rows::kAny),
        taps_(site.reserve_for<WeightedRow>(length_, threads)) {
    std::ranges::copy(indices_.strides(), index_strides_);
    std::ranges::copy(weights_.strides(), weight_strides_);
  }

  struct Loaded {
    const int64_t* indices;
    const float* weights;
  };
  Loaded load(const Frame& frame) const { return {indices_.get<int64_t>(frame), weights_.get<float>(frame)}; }

  int64_t length() const { return length_; }

  /// In bytes, for a region's first sum. It is not checked, and so is fit only for a prefetch.
  uintptr_t likely_offset(const Loaded& table, int64_t region, int64_t i) const {
    return static_cast<uintptr_t>(table.indices[region * index_strides_[0] + i * index_strides_[2]]) * stride_ *
           sizeof(float);
  }

  WeightedRow tap_at(const Frame& frame, const Loaded& table, int64_t region, int64_t sum, int64_t i) const {
    const int64_t index = table.indices[region * index_strides_[0] + sum * index_strides_[1] + i * index_strides_[2]];
    const std::optional<int64_t> wrapped = frame.faults->wrap(node_, index, extent_);
    if (!wrapped) return {};
    return {*wrapped * stride_,
            table.weights[region * weight_strides_[0] + sum * weight_strides_[1] + i * weight_strides_[2]]};
  }

  /// Without those that weigh nothing. Neighbouring samples share pixels, which become one tap.
  std::span<const WeightedRow> taps_of(const Frame& frame, const Loaded& table, int64_t region, int64_t sum,
                                       int thread) const {
    auto* const taps = taps_.in<WeightedRow>(frame, thread);
    int64_t count = 0;
    for (int64_t i = 0; i < length_; ++i) {
      const WeightedRow tap = tap_at(frame, table, region, sum, i);
      if (tap.weight == 0) continue;
      WeightedRow* const same = std::find_if(taps + std::max<int64_t>(count - 2, 0), taps + count,
                                             [&](const WeightedRow& earlier) { return earlier.offset == tap.offset; });
      if (same == taps + count) taps[count++] = {tap.offset, 0};
      same->weight += tap.weight;
    }
    return {taps, static_cast<size_t>(count)};
  }

 private:
  const Node& node_;
  int64_t extent_;
  int64_t stride_;
  int64_t length_;
  StridedOperand indices_;
  StridedOperand weights_;
  Scratch taps_;
  int64_t index_strides_[3] = {};
  int64_t weight_strides_[3] = {};
};

class Sample final : public Tactic {
 public:
  explicit Sample(Site& site)
      : node_(site.anchor()),
        images_(split_at(site.shape_of(node_.operand(0)), 0)),
        shape_(site.shape_of(node_.result())),
        lines_{shape_[0] * shape_[1],
               std::max<int64_t>(kTaskElements / std::max<int64_t>(shape_[2] * shape_[3], 1), 1)},
        threads_(threads_for(8 * element_count(shape_), site.threads())),
        pixels_(site, node_.operand(0), DType::kFloat32),
        image_indices_(site, node_.operand(1), DType::kInt64),
        rows_(site, 1, threads_),
        columns_(site, 2, threads_),
        writer_(site, DType::kFloat32),
        buffer_(site.reserve_for<float>(lines_.size * shape_[2] * shape_[3], threads_)) {}

  void run(const Frame& frame) const override {
    const auto* const pixels = pixels_.get<float>(frame);
    const auto* const image_indices = image_indices_.get<int64_t>(frame);
    const TapTable::Loaded rows = rows_.load(frame);
    const TapTable::Loaded columns = columns_.load(frame);
    const int64_t width = shape_[2];
    const int64_t channels = shape_[3];
    const bool is_bilinear = rows_.length() == 2 && columns_.length() == 2;
    run_tasks(threads_, lines_.count(), [&](int64_t task, int thread) {
      const Range lines = lines_[task];
      const Range range{lines.first * width * channels, lines.count * width * channels};
      auto* const sums = static_cast<float*>(writer_.target(frame, range.first, buffer_.in(frame, thread)));
      std::fill_n(sums, range.count, 0);
      int64_t region = lines.first / shape_[1];
      for (int64_t line = 0, y = lines.first % shape_[1]; line < lines.count; ++line) {
        if (const int64_t later = region + kPointsAhead; is_bilinear && width == 1 && later < shape_[0])
          prefetch_point(pixels, image_indices[later], rows, columns, later);
        if (const std::optional<int64_t> image = frame.faults->wrap(node_, image_indices[region], images_.extent)) {
          const Line place{pixels + *image * images_.inner, region, y, sums + line * width * channels};
          switch (is_bilinear ? channels : 0) {
            case 0: add_any(frame, rows, columns, place, thread); break;
            case 1: add_bilinear<1>(frame, rows, columns, place); break;
            case 2: add_bilinear<2>(frame, rows, columns, place); break;
            case 3: add_bilinear<3>(frame, rows, columns, place); break;
            case 4: add_bilinear<4>(frame, rows, columns, place); break;
            default: add_bilinear<kAnyChannels>(frame, rows, columns, place);
          }
        }
        if (++y == shape_[1]) {
          y = 0;
          ++region;
        }
      }
      writer_.write(frame, range, sums);
    });
  }

  std::string description() const override { return "weighted sampling"; }

 private:
  struct Line {
    const float* image;
    int64_t region;
    int64_t y;
    float* sums;
  };

  [[gnu::always_inline]] void prefetch_point(const float* pixels, int64_t image, const TapTable::Loaded& rows,
                                             const TapTable::Loaded& columns, int64_t region) const {
    const uintptr_t column = reinterpret_cast<uintptr_t>(pixels) +
                             static_cast<uintptr_t>(image) * images_.inner * sizeof(float) +
                             columns_.likely_offset(columns, region, 0);
    for (const int64_t i : {0, 1}) {
      const uintptr_t first = column + rows_.likely_offset(rows, region, i);
      __builtin_prefetch(reinterpret_cast<const void*>(first));
      __builtin_prefetch(reinterpret_cast<const void*>(first + (2 * shape_[3] - 1) * sizeof(float)));
    }
  }

  /// With so few pixels to a sum, loops of unknown length would cost more than they do.
  template <int kChannels>
  void add_bilinear(const Frame& frame, const TapTable::Loaded& rows, const TapTable::Loaded& columns,
                    const Line& line) const {
    const WeightedRow above = rows_.tap_at(frame, rows, line.region, line.y, 0);
    const WeightedRow below = rows_.tap_at(frame, rows, line.region, line.y, 1);
    for (int64_t x = 0, channels = shape_[3]; x < shape_[2]; ++x) {
      const WeightedRow left = columns_.tap_at(frame, columns, line.region, x, 0);
      const WeightedRow right = columns_.tap_at(frame, columns, line.region, x, 1);
      const WeightedRow pixels[] = {above * left, above * right, below * left, below * right};
      float* const sums = line.sums + x * channels;
      if constexpr (kChannels != kAnyChannels) {
        static constexpr float kZeros[kChannels] = {};
        float totals[kChannels] = {};
        for (const WeightedRow& pixel : pixels) {
          const float* const sources[] = {kZeros, line.image + pixel.offset};  // No branch could predict the choice.
          const float* const source = sources[pixel.weight != 0 ? 1 : 0];
          for (int channel = 0; channel < kChannels; ++channel) totals[channel] += pixel.weight * source[channel];
        }
        for (int channel = 0; channel < kChannels; ++channel) sums[channel] = totals[channel];
      } else if (pixels[0].weight == 0 || pixels[1].weight == 0 || pixels[2].weight == 0 || pixels[3].weight == 0) {
        for (const WeightedRow& pixel : pixels) {
          if (pixel.weight != 0) add_pixels(line.image, {&pixel, 1}, sums);  // The others may be infinite.
        }
      } else {
        add_pixels(line.image, pixels, sums);
      }
    }
  }

  void add_any(const Frame& frame, const TapTable::Loaded& rows, const TapTable::Loaded& columns, const Line& line,
               int thread) const {
    constexpr size_t kMostPixels = 16;
    const std::span<const WeightedRow> row_taps = rows_.taps_of(frame, rows, line.region, line.y, thread);
    for (int64_t x = 0; x < shape_[2]; ++x) {
      const std::span<const WeightedRow> column_taps = columns_.taps_of(frame, columns, line.region, x, thread);
      float* const sums = line.sums + x * shape_[3];
      WeightedRow pixels[kMostPixels];
      size_t count = 0;
      for (const WeightedRow& row : row_taps) {
        for (const WeightedRow& column : column_taps) {
          if (count == kMostPixels) add_pixels(line.image, {pixels, std::exchange(count, 0)}, sums);
          pixels[count++] = row * column;
        }
      }
      add_pixels(line.image, {pixels, count}, sums);
    }
  }

  [[gnu::always_inline]] void add_pixels(const float* image, std::span<const WeightedRow> pixels, float* sums) const {
    const int64_t channels = shape_[3];
    if (channels > 4) return add_weighted_(image, pixels, channels, sums);
    for (int64_t channel = 0; channel < channels; ++channel) {  // Part of a vector is slower to store than its numbers.
      float sum = sums[channel];
      for (const WeightedRow& pixel : pixels) sum += pixel.weight * image[pixel.offset + channel];
      sums[channel] = sum;
    }
  }

  const Node& node_;
  AxisSplit images_;
  Ints shape_;
  Partition lines_;
  int threads_;
  DenseOperand pixels_;
  DenseOperand image_indices_;
  TapTable rows_;
  TapTable columns_;
  Writer writer_;
  Scratch buffer_;
  decltype(RowKernels::add_weighted) add_weighted_ = row_kernels().add_weighted;
};

}  // namespace

TacticPtr make_sample(Site& site) { return std::make_unique<Sample>(site); }

}  // namespace camshaft::cpu
