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
        taps_(site.reserve_for<WeightedRow>(length_, threads)) {}

  struct Loaded {
    const int64_t* indices;
    const float* weights;
  };
  Loaded load(const Frame& frame) const { return {indices_.get<int64_t>(frame), weights_.get<float>(frame)}; }

  /// Without those that weigh nothing. Neighbouring samples share pixels, which become one tap.
  std::span<const WeightedRow> taps_of(const Frame& frame, const Loaded& table, int64_t region, int64_t sum,
                                       int thread) const {
    const Ints& index_strides = indices_.strides();
    const Ints& weight_strides = weights_.strides();
    const int64_t* const indices = table.indices + region * index_strides[0] + sum * index_strides[1];
    const float* const weights = table.weights + region * weight_strides[0] + sum * weight_strides[1];
    auto* const taps = taps_.in<WeightedRow>(frame, thread);
    int64_t count = 0;
    for (int64_t i = 0; i < length_; ++i) {
      const std::optional<int64_t> index = frame.faults->wrap(node_, indices[i * index_strides[2]], extent_);
      const WeightedRow tap{index.value_or(0) * stride_, index ? weights[i * weight_strides[2]] : 0};
      if (length_ > 4 && count >= 2 && (taps[count - 1].offset == tap.offset || taps[count - 2].offset == tap.offset)) {
        taps[taps[count - 1].offset == tap.offset ? count - 1 : count - 2].weight += tap.weight;
        continue;
      }
      taps[count] = tap;
      count += tap.weight != 0 ? 1 : 0;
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
    run_tasks(threads_, lines_.count(), [&](int64_t task, int thread) {
      const Range lines = lines_[task];
      const Range range{lines.first * width * channels, lines.count * width * channels};
      auto* const sums = static_cast<float*>(writer_.target(frame, range.first, buffer_.in(frame, thread)));
      std::fill_n(sums, range.count, 0);
      int64_t region = lines.first / shape_[1];
      for (int64_t line = 0, y = lines.first % shape_[1]; line < lines.count; ++line) {
        if (const std::optional<int64_t> image = frame.faults->wrap(node_, image_indices[region], images_.extent)) {
          const std::span<const WeightedRow> row_taps = rows_.taps_of(frame, rows, region, y, thread);
          for (int64_t x = 0; x < width; ++x) {
            add_pixels(pixels + *image * images_.inner, row_taps, columns_.taps_of(frame, columns, region, x, thread),
                       sums + (line * width + x) * channels);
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
  void add_pixels(const float* image, std::span<const WeightedRow> rows, std::span<const WeightedRow> columns,
                  float* sums) const {
    if (const int64_t channels = shape_[3]; channels <= 4) {  // Part of a vector is slower to store than its numbers.
      for (int64_t channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (const WeightedRow& row : rows) {
          for (const WeightedRow& column : columns)
            sum += row.weight * column.weight * image[row.offset + column.offset + channel];
        }
        sums[channel] = sum;
      }
      return;
    }
    constexpr size_t kMostPixels = 16;
    WeightedRow pixels[kMostPixels];
    size_t count = 0;
    for (const WeightedRow& row : rows) {
      for (const WeightedRow& column : columns) {
        if (count == kMostPixels) add_weighted_(image, {pixels, std::exchange(count, 0)}, shape_[3], sums);
        pixels[count++] = {row.offset + column.offset, row.weight * column.weight};
      }
    }
    add_weighted_(image, {pixels, count}, shape_[3], sums);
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
