#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

constexpr DType kFloat = DType::kFloat32;
/// A task's rows stay in the first-level cache from one pass over them to the next.
constexpr int64_t kTaskElements = 4 << 10;
/// The softmax of many rows no longer than this runs down the columns of their transpose, where it fills whole vectors.
constexpr int64_t kLongestShortRow = 24;
constexpr int64_t kLeastShortRows = 32;

/// Softmax, or a norm whose groups are contiguous.
class RowNormalization final : public Tactic {
 public:
  RowNormalization(Site& site, int64_t length)
      : anchor_(site.anchor()),
        length_(length),
        rows_{site.count_of(anchor_.operand(0)) / length, std::max<int64_t>(kTaskElements / length, 1)},
        reader_(site, anchor_.operand(0), kFloat),
        writer_(site, kFloat),
        threads_(threads_for(4 * rows_.total * length, site.threads())),
        buffer_(site.reserve(rows_[0].count * length, kFloat, threads_)),
        transposes_(anchor_.op() == Op::kSoftmax && length <= kLongestShortRow && rows_.total >= kLeastShortRows),
        transposed_(site.reserve(transposes_ ? rows_[0].count * length : 0, kFloat, threads_)) {
    const Attributes& attributes = anchor_.attributes();
    if (anchor_.op() == Op::kSoftmax) {
      logarithmic_ = attributes.flag("logarithmic");
    } else {
      epsilon_ = attributes.real("epsilon");
      centered_ = anchor_.op() == Op::kGroupNorm || attributes.flag("centered");
    }
  }

  void run(const Frame& frame) const override {
    run_tasks(threads_, rows_.count(), [&](int64_t task, int thread) {
      const Range rows = rows_[task];
      const Range range{rows.first * length_, rows.count * length_};
      void* const buffer = buffer_.in(frame, thread);
      const auto* const in = static_cast<const float*>(reader_.read(frame, range, buffer));
      auto* const out = static_cast<float*>(writer_.target(frame, range.first, buffer));
      if (transposes_) {
        soften_transposed(in, out, rows.count, transposed_.in<float>(frame, thread));
      } else if (anchor_.op() == Op::kSoftmax) {
        row_kernels().softmax(in, out, rows.count, length_, logarithmic_);
      } else {
        row_kernels().normalize(in, out, rows.count, length_, epsilon_, centered_);
      }
      writer_.write(frame, range, out);
    });
  }

  std::string description() const override { return anchor_.op() == Op::kSoftmax ? "row softmax" : "row norm"; }

 private:
  void soften_transposed(const float* in, float* out, int64_t rows, float* transposed) const {
    const TileView by_column{in, 1, length_};
    copy_({transposed, rows, length_, rows}, &by_column);
    row_kernels().column_softmax(transposed, length_, rows, logarithmic_);
    const TileView by_row{transposed, 1, rows};
    copy_({out, length_, rows, length_}, &by_row);
  }

  const Node& anchor_;
  int64_t length_;
  Partition rows_;
  Reader reader_;
  Writer writer_;
  int threads_;
  Scratch buffer_;
  bool transposes_;
  Scratch transposed_;
  MapFunction copy_ = copy_function(sizeof(float));
  bool logarithmic_ = false;
  bool centered_ = false;
  double epsilon_ = 0;
};

/// A set of numbers, summed up so that two sets merge without cancellation (Chan, Golub and LeVeque).
struct Spread {
  double count = 0;
  double mean = 0;
  double squares = 0;  ///< Of the differences from the mean.

  void merge(const Spread& other) {
    const double gap = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares += other.squares + gap * gap * count * share;
    mean += gap * share;
    count += other.count;
  }
};

/// Group normalization of [images, pixels, channels]. One sweep takes the spread of each block of pixels, in two passes
/// while the block is in the cache. A second sweep applies the merged statistics.
class ChannelsLastNorm final : public Tactic {
 public:
  ChannelsLastNorm(Site& site, const AxisSplit& shape, int64_t groups)
      : images_(shape.outer),
        pixels_(shape.extent),
        channels_(shape.inner),
        groups_(groups),
        epsilon_(site.anchor().attributes().real("epsilon")),
        blocks_(Partition::even(pixels_, std::max<int64_t>(2 * kTaskElements / channels_, 32))),
        strips_{pixels_, std::max<int64_t>(kTaskElements / channels_, 1)},
        reader_(site, site.anchor().operand(0), kFloat),
        writer_(site, kFloat),
        threads_(threads_for(2 * images_ * pixels_ * channels_, site.threads())),
        buffer_(site.reserve(std::max(blocks_.size, strips_.size) * channels_, kFloat, threads_)),
        column_moments_(site.reserve(3 * channels_, kFloat, threads_)),
        spreads_(site.reserve_for<Spread>(images_ * blocks_.count() * groups_)),
        factors_(site.reserve_for<float>(images_ * 2 * channels_)) {}

  void run(const Frame& frame) const override {
    run_tasks(threads_, images_ * blocks_.count(), [&](int64_t task, int thread) { measure(frame, task, thread); });
    run_tasks(threads_, images_, [&](int64_t image, int) { merge(frame, image); });
    run_tasks(threads_, images_ * strips_.count(), [&](int64_t task, int thread) { apply(frame, task, thread); });
  }

  std::string description() const override { return "channels-last group norm"; }

 private:
  Range elements_of(const Partition& pieces, int64_t task) const {
    const Range pixels = pieces[task % pieces.count()];
    return {(task / pieces.count() * pixels_ + pixels.first) * channels_, pixels.count * channels_};
  }

  void measure(const Frame& frame, int64_t task, int thread) const {
    const Range range = elements_of(blocks_, task);
    const int64_t rows = range.count / channels_;
    float* const centers = column_moments_.in<float>(frame, thread);
    float* const sums = centers + channels_;
    float* const squares = sums + channels_;
    const auto* const in = static_cast<const float*>(reader_.read(frame, range, buffer_.in(frame, thread)));
    row_kernels().column_moments(in, rows, channels_, centers, sums, squares);

    const int64_t width = channels_ / groups_;
    const auto count = static_cast<double>(rows);
    const double share = 1 / (count * static_cast<double>(width));
    for (int64_t group = 0; group < groups_; ++group) {
      Spread spread{.count = count * static_cast<double>(width)};
      for (int64_t c = group * width; c < (group + 1) * width; ++c) spread.mean += count * centers[c] + sums[c];
      spread.mean *= share;
      for (int64_t c = group * width; c < (group + 1) * width; ++c) {
        const double gap = centers[c] - spread.mean;
        spread.squares += squares[c] + gap * (2.0 * sums[c] + count * gap);
      }
      spreads_.in<Spread>(frame)[task * groups_ + group] = spread;
    }
  }

  void merge(const Frame& frame, int64_t image) const {
    Spread* const totals = spreads_.in<Spread>(frame) + image * blocks_.count() * groups_;
    for (int64_t block = 1; block < blocks_.count(); ++block) {
      for (int64_t group = 0; group < groups_; ++group) totals[group].merge(totals[block * groups_ + group]);
    }
    const int64_t width = channels_ / groups_;
    float* const means = factors_.in<float>(frame) + image * 2 * channels_;
    for (int64_t group = 0; group < groups_; ++group) {
      const double variance = std::max(totals[group].squares / totals[group].count, 0.0);
      std::fill_n(means + group * width, width, static_cast<float>(totals[group].mean));
      std::fill_n(means + channels_ + group * width, width, static_cast<float>(1 / std::sqrt(variance + epsilon_)));
    }
  }

  void apply(const Frame& frame, int64_t task, int thread) const {
    const Range range = elements_of(strips_, task);
    const float* const means = factors_.in<float>(frame) + task / strips_.count() * 2 * channels_;
    void* const buffer = buffer_.in(frame, thread);
    const auto* const in = static_cast<const float*>(reader_.read(frame, range, buffer));
    auto* const out = static_cast<float*>(writer_.target(frame, range.first, buffer));
    row_kernels().standardize(in, out, range.count / channels_, channels_, means, means + channels_);
    writer_.write(frame, range, out);
  }

  int64_t images_;
  int64_t pixels_;
  int64_t channels_;
  int64_t groups_;
  double epsilon_;
  Partition blocks_;
  Partition strips_;
  Reader reader_;
  Writer writer_;
  int threads_;
  Scratch buffer_;
  Scratch column_moments_;
  Scratch spreads_;
  Scratch factors_;
};

}  // namespace

TacticPtr make_normalization(Site& site) {
  const Node& node = site.anchor();
  const Ints shape = site.shape_of(node.operand(0));
  const int axis = axis_of(node);
  const int64_t trailing = element_count(std::span(shape).subspan(axis));
  if (node.op() != Op::kGroupNorm) return std::make_unique<RowNormalization>(site, trailing);

  const int64_t groups = site.bindings().evaluate(node.attributes().dims("groups").front());
  if (axis == 1) return std::make_unique<RowNormalization>(site, trailing / groups);
  return std::make_unique<ChannelsLastNorm>(site, split_at(shape, 1, axis - 1), groups);
}

}  // namespace camshaft::cpu
