// Weighted sums of an image's pixels, at a cost that follows each sum's own number of pixels.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"

namespace camshaft::cpu {
namespace {

struct Tap {
  int64_t offset;
  float weight;
};

/// The indices and weights along one axis of the image.
class TapTable {
 public:
  TapTable(Site& site, int axis, int threads)
      : node_(site.anchor()),
        extent_(site.shape_of(node_.operand(0))[axis]),
        stride_(split_at(site.shape_of(node_.operand(0)), axis).inner),
        length_(site.shape_of(node_.operand(2 * axis)).back()),
        indices_(site, node_.operand(2 * axis), DType::kInt64),
        weights_(site, node_.operand(2 * axis + 1), DType::kFloat32),
        taps_(site.reserve_for<Tap>(length_, threads)) {}

  struct Loaded {
    const int64_t* indices;
    const float* weights;
  };
  Loaded load(const Frame& frame) const { return {indices_.get<int64_t>(frame), weights_.get<float>(frame)}; }

  /// Without those that weigh nothing. Neighbouring samples share pixels, which become one tap.
  std::span<const Tap> taps_of(const Frame& frame, const Loaded& table, int64_t sum, int thread) const {
    Tap* const taps = taps_.in<Tap>(frame, thread);
    int64_t count = 0;
    for (int64_t i = sum * length_; i < (sum + 1) * length_; ++i) {
      const std::optional<int64_t> index = frame.faults->wrap(node_, table.indices[i], extent_);
      if (!index || table.weights[i] == 0) continue;
      Tap* const same = std::find_if(taps + std::max<int64_t>(count - 2, 0), taps + count,
                                     [&](const Tap& tap) { return tap.offset == *index * stride_; });
      if (same == taps + count) taps[count++] = {*index * stride_, 0};
      same->weight += table.weights[i];
    }
    return {taps, static_cast<size_t>(count)};
  }

 private:
  const Node& node_;
  int64_t extent_;
  int64_t stride_;
  int64_t length_;
  DenseOperand indices_;
  DenseOperand weights_;
  Scratch taps_;
};

class Sample final : public Tactic {
 public:
  explicit Sample(Site& site)
      : node_(site.anchor()),
        images_(split_at(site.shape_of(node_.operand(0)), 0)),
        shape_(site.shape_of(node_.result())),
        threads_(threads_for(8 * element_count(shape_), site.threads())),
        pixels_(site, node_.operand(0), DType::kFloat32),
        image_indices_(site, node_.operand(1), DType::kInt64),
        rows_(site, 1, threads_),
        columns_(site, 2, threads_),
        writer_(site, DType::kFloat32),
        buffer_(site.reserve_for<float>(shape_[2] * shape_[3], threads_)) {}

  void run(const Frame& frame) const override {
    const auto* const pixels = pixels_.get<float>(frame);
    const auto* const image_indices = image_indices_.get<int64_t>(frame);
    const TapTable::Loaded rows = rows_.load(frame);
    const TapTable::Loaded columns = columns_.load(frame);
    const int64_t width = shape_[2];
    const int64_t channels = shape_[3];
    run_tasks(threads_, shape_[0] * shape_[1], [&](int64_t line, int thread) {
      const int64_t region = line / shape_[1];
      const Range range{line * width * channels, width * channels};
      auto* const sums = static_cast<float*>(writer_.target(frame, range.first, buffer_.in(frame, thread)));
      std::fill_n(sums, range.count, 0);
      if (const std::optional<int64_t> image = frame.faults->wrap(node_, image_indices[region], images_.extent)) {
        const std::span<const Tap> row_taps = rows_.taps_of(frame, rows, line, thread);
        for (int64_t x = 0; x < width; ++x) {
          add_pixels(pixels + *image * images_.inner, row_taps,
                     columns_.taps_of(frame, columns, region * width + x, thread), sums + x * channels);
        }
      }
      writer_.write(frame, range, sums);
    });
  }

  std::string description() const override { return "weighted sampling"; }

 private:
  void add_pixels(const float* image, std::span<const Tap> rows, std::span<const Tap> columns, float* sums) const {
    const int64_t channels = shape_[3];
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        const float* const pixel = image + row.offset + column.offset;
        const float weight = row.weight * column.weight;
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) sums[c] += weight * pixel[c];
      }
    }
  }

  const Node& node_;
  AxisSplit images_;
  Ints shape_;
  int threads_;
  DenseOperand pixels_;
  DenseOperand image_indices_;
  TapTable rows_;
  TapTable columns_;
  Writer writer_;
  Scratch buffer_;
};

}  // namespace

TacticPtr make_sample(Site& site) { return std::make_unique<Sample>(site); }

}  // namespace camshaft::cpu
