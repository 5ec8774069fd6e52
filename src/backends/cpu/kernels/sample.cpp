// Weighted sums of an image's pixels, at a cost that follows each sum's own number of pixels.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

/// About what one task writes.
constexpr int64_t kTaskElements = 4096;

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

  /// The first two taps of each region's first sum, as they are given.
  struct Pairs {
    Loaded table;
    int64_t index_pitch;
    int64_t index_step;
    int64_t weight_pitch;
    int64_t weight_step;
    uint64_t extent;
    uint64_t stride;

    uint64_t index(int64_t region, int i) const { return table.indices[region * index_pitch + i * index_step]; }
    float weight(int64_t region, int i) const { return table.weights[region * weight_pitch + i * weight_step]; }
    bool are_inside(int64_t region) const { return std::max(index(region, 0), index(region, 1)) < extent; }
  };
  Pairs pairs(const Loaded& table) const {
    return {table,
            index_strides_[0],
            index_strides_[2],
            weight_strides_[0],
            weight_strides_[2],
            static_cast<uint64_t>(extent_),
            static_cast<uint64_t>(stride_)};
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

/// Regions that are each one bilinear sample, as GridSample's are.
struct Points {
  const float* pixels;
  const int64_t* image_indices;
  AxisSplit images;
  int64_t count;
  TapTable::Pairs rows;
  TapTable::Pairs columns;

  bool is_inside(int64_t point) const {
    return rows.are_inside(point) && columns.are_inside(point) && image_indices[point] >= 0 &&
           image_indices[point] < images.extent;
  }
  float weight(int64_t point, int row, int column) const {
    return rows.weight(point, row) * columns.weight(point, column);
  }
  /// In floats. It wraps around if an index is out of range.
  uint64_t offset(int64_t point, int row, int column) const {
    return static_cast<uint64_t>(image_indices[point]) * images.inner + rows.index(point, row) * rows.stride +
           columns.index(point, column) * columns.stride;
  }
};

/// For so few channels that the work on indices would outweigh theirs. It gives up at a negative or bad index.
template <int kChannels>
bool sample_points(const Points points, Range range, float* sums) {
  // Points may lie anywhere, so their pixels are fetched this far ahead.
  constexpr int64_t kPointsAhead = 16;
  static constexpr float kZeros[kChannels] = {};
  for (int64_t point = range.first; point < range.end(); ++point, sums += kChannels) {
    if (!points.is_inside(point)) return false;
    float totals[kChannels] = {};
    for (int row = 0; row < 2; ++row) {
      const uintptr_t later = reinterpret_cast<uintptr_t>(points.pixels) +
                              points.offset(std::min(point + kPointsAhead, points.count - 1), row, 0) * sizeof(float);
      __builtin_prefetch(reinterpret_cast<const void*>(later));
      __builtin_prefetch(reinterpret_cast<const void*>(later + (2 * kChannels - 1) * sizeof(float)));
      for (int column = 0; column < 2; ++column) {
        const float weight = points.weight(point, row, column);
        // A pixel of no weight may be infinite, and no branch could predict which those are.
        const float* const sources[] = {kZeros, points.pixels + points.offset(point, row, column)};
        const float* const source = sources[weight != 0 ? 1 : 0];
        for (int channel = 0; channel < kChannels; ++channel) totals[channel] += weight * source[channel];
      }
    }
    for (int channel = 0; channel < kChannels; ++channel) sums[channel] = totals[channel];
  }
  return true;
}

constexpr std::array kPointSamplers{sample_points<1>, sample_points<2>, sample_points<3>, sample_points<4>};

/// The same for any number of channels, with vectors along them.
bool sample_wide_points(const Points points, Range range, int64_t channels, float* sums) {
  constexpr int64_t kPointsAtOnce = 16;
  WeightedRow pixels[4 * kPointsAtOnce];
  for (int64_t first = range.first; first < range.end(); first += kPointsAtOnce, sums += kPointsAtOnce * channels) {
    WeightedRow* next = pixels;
    for (int64_t point = first; point < std::min(first + kPointsAtOnce, range.end()); ++point) {
      if (!points.is_inside(point)) return false;
      for (int corner = 0; corner < 4; ++corner, ++next) {
        *next = {static_cast<int64_t>(points.offset(point, corner / 2, corner % 2)),
                 points.weight(point, corner / 2, corner % 2)};
        __builtin_prefetch(points.pixels + next->offset);
      }
    }
    row_kernels().blend_fours(points.pixels, {pixels, next}, channels, sums);
  }
  return true;
}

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
      if (is_bilinear && shape_[1] * width == 1) {
        const Points points{pixels, image_indices, images_, shape_[0], rows_.pairs(rows), columns_.pairs(columns)};
        const bool is_done = channels <= std::ssize(kPointSamplers) ? kPointSamplers[channels - 1](points, lines, sums)
                                                                    : sample_wide_points(points, lines, channels, sums);
        if (is_done) return writer_.write(frame, range, sums);
      }
      std::fill_n(sums, range.count, 0);
      int64_t region = lines.first / shape_[1];
      for (int64_t line = 0, y = lines.first % shape_[1]; line < lines.count; ++line) {
        if (const std::optional<int64_t> image = frame.faults->wrap(node_, image_indices[region], images_.extent)) {
          const Line place{pixels + *image * images_.inner, region, y, sums + line * width * channels};
          is_bilinear ? add_bilinear(frame, rows, columns, place) : add_any(frame, rows, columns, place, thread);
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

  /// With so few pixels to a sum, loops of unknown length would cost more than they do.
  void add_bilinear(const Frame& frame, const TapTable::Loaded& rows, const TapTable::Loaded& columns,
                    const Line& line) const {
    const WeightedRow above = rows_.tap_at(frame, rows, line.region, line.y, 0);
    const WeightedRow below = rows_.tap_at(frame, rows, line.region, line.y, 1);
    for (int64_t x = 0, channels = shape_[3]; x < shape_[2]; ++x) {
      const WeightedRow left = columns_.tap_at(frame, columns, line.region, x, 0);
      const WeightedRow right = columns_.tap_at(frame, columns, line.region, x, 1);
      const WeightedRow pixels[] = {above * left, above * right, below * left, below * right};
      float* const sums = line.sums + x * channels;
      if (pixels[0].weight == 0 || pixels[1].weight == 0 || pixels[2].weight == 0 || pixels[3].weight == 0) {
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
