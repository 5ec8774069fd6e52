// Convolutions and pools of channels-first images. Vectors run along a row of pixels, so few channels waste no lanes.
#include <algorithm>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/padded_planes.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/taps.h"
#include "base/dtypes.h"

namespace camshaft::cpu {
namespace {

/// A task is one block of the planes that are copied together.
class PlanarTactic : public Tactic {
 protected:
  PlanarTactic(Site& site, PaddedPlanes layout, const Dims& result_dims, float padding, int threads)
      : layout_(std::move(layout)),
        writer_(site, DType::kFloat32, result_dims),
        image_(site, site.anchor().operand(0), DType::kFloat32),
        padding_(padding),
        threads_(threads),
        padded_(site.reserve_for<float>(padded_size(), threads)) {}

  /// Calls `body(block, planes, padded, thread)` for each task.
  template <class Body>
  void for_each_block(const Frame& frame, int64_t plane_count, const Body& body) const {
    const auto* const image = image_.get<float>(frame);
    const Partition groups{plane_count, layout_.planes()};
    ThreadMemo padded_for(threads_);
    run_tasks(threads_, groups.count() * layout_.block_count(), [&](int64_t task, int thread) {
      const Range planes = groups[task / layout_.block_count()];
      const int64_t number = task % layout_.block_count();
      const PaddedPlanes::Block block = layout_.block(number);
      float* const padded = padded_.in<float>(frame, thread);
      if (padded_for.changes_to(layout_.padding_kind(number), thread))
        fill_tile({padded, 0, 1, padded_size()}, &padding_, sizeof(float));
      layout_.copy(block, image + planes.first * layout_.input_plane_size(), planes.count, padded);
      body(block, planes, padded, thread);
    });
  }

  void write(const Frame& frame, const PaddedPlanes::Block& block, int64_t plane, const float* results) const {
    writer_.write_block(frame, layout_.lines_of(block, plane), block.columns, {results, layout_.pitch()});
  }

  const PaddedPlanes& layout() const { return layout_; }
  int threads() const { return threads_; }

 private:
  int64_t padded_size() const { return layout_.size() + kTapOverrun; }

  PaddedPlanes layout_;
  Writer writer_;
  DenseOperand image_;
  float padding_;
  int threads_;
  Scratch padded_;
};

class PlanarConv final : public PlanarTactic {
 public:
  PlanarConv(Site& site, const SlidingWindow& window, const Ints& weights)
      : PlanarTactic(site, PaddedPlanes(window, weights.back(), false), site.anchor().result().dims(), 0,
                     threads_for_products(site, site.count_of(site.anchor().result()), window.taps() + 16)),
        groups_(site.anchor().attributes().integer("groups")),
        planes_(window.batch * groups_ * weights.back()),
        filters_(weights.front() / groups_),
        weights_(site, site.anchor().operand(1), DType::kFloat32),
        sum_pitch_(round_up(layout().plane_pitch(), kTapOverrun)),
        sums_(site.reserve_for<float>(kMostTapFilters * sum_pitch_, threads())) {
    for (const int64_t line : layout().line_offsets(layout().size() / layout().line_phases())) {
      for (const int64_t tap : layout().offsets_in_line()) {
        for (int64_t channel = 0; channel < weights.back(); ++channel)
          offsets_.push_back(line + tap + channel * layout().plane_pitch());
      }
    }
  }

  void run(const Frame& frame) const override {
    const auto* const weights = weights_.get<float>(frame);
    for_each_block(frame, planes_,
                   [&](const PaddedPlanes::Block& block, Range planes, const float* padded, int thread) {
                     const int64_t group = planes.first / planes.count;
                     float* const sums = sums_.in<float>(frame, thread);
                     for (int64_t first = 0; first < filters_; first += kMostTapFilters) {
                       const int64_t count = std::min(kMostTapFilters, filters_ - first);
                       tap_kernels().filter({padded, offsets_, layout().positions(block, 1)},
                                            weights + (group % groups_ * filters_ + first) * std::ssize(offsets_),
                                            count, sums, sum_pitch_);
                       for (int64_t i = 0; i < count; ++i)
                         write(frame, block, group * filters_ + first + i, sums + i * sum_pitch_);
                     }
                   });
  }

  std::string description() const override { return "planar convolution"; }

 private:
  int64_t groups_;
  int64_t planes_;
  /// Of each group.
  int64_t filters_;
  DenseOperand weights_;
  Ints offsets_;
  int64_t sum_pitch_;
  Scratch sums_;
};

/// Merges each line of taps, and then the lines.
class PlanarPool final : public PlanarTactic {
 public:
  PlanarPool(Site& site, const SlidingWindow& window, bool finds_maximum)
      : PlanarTactic(site, PaddedPlanes(window, 1, true), without_channels(site.anchor().result().dims()),
                     finds_maximum ? -std::numeric_limits<float>::infinity() : 0,
                     threads_for(site.count_of(site.anchor().result()) * window.taps(), site.threads())),
        planes_(window.batch),
        merge_(finds_maximum ? tap_kernels().maximum : tap_kernels().sum),
        line_pitch_(layout().phase_pitch() + 2 * kTapOverrun),
        offsets_in_line_(layout().offsets_in_line()),
        line_offsets_(layout().line_offsets(line_pitch_)),
        lines_(site.reserve_for<float>(layout().line_phases() * line_pitch_, threads())),
        totals_(site.reserve_for<float>(line_pitch_, threads())) {}

  void run(const Frame& frame) const override {
    const int64_t phases = layout().line_phases();
    const int64_t spacing = layout().size() / phases;
    for_each_block(frame, planes_,
                   [&](const PaddedPlanes::Block& block, Range planes, const float* padded, int thread) {
                     const int64_t positions = layout().positions(block, planes.count);
                     float* totals = lines_.in<float>(frame, thread);
                     for (int64_t phase = 0; phase < phases; ++phase)
                       merge_({padded + phase * spacing, offsets_in_line_, positions + layout().halo_positions()},
                              totals + phase * line_pitch_);
                     if (line_offsets_.size() > 1) {
                       merge_({totals, line_offsets_, positions}, totals_.in<float>(frame, thread));
                       totals = totals_.in<float>(frame, thread);
                     }
                     for (int64_t i = 0; i < planes.count; ++i)
                       write(frame, block, planes.first + i, totals + i * layout().plane_pitch());
                   });
  }

  std::string description() const override { return "planar pool"; }

 private:
  static Dims without_channels(const Dims& dims) { return {dims.begin(), dims.end() - 1}; }

  int64_t planes_;
  decltype(TapKernels::sum) merge_;
  int64_t line_pitch_;
  Ints offsets_in_line_;
  Ints line_offsets_;
  Scratch lines_;
  Scratch totals_;
};

}  // namespace

TacticPtr make_planar_conv(Site& site) {
  return std::make_unique<PlanarConv>(site, SlidingWindow(site), site.shape_of(site.anchor().operand(1)));
}

TacticPtr try_planar_pool(Site& site) {
  const Node& node = site.anchor();
  const Ints shape = site.shape_of(node.result());
  if (shape.back() != 1 || compute_type(node.result().dtype()) != DType::kFloat32 ||
      !site.group().output_spacing.is_dense() || !suits_padded_planes(window_of(node), shape.end()[-2])) {
    return nullptr;
  }
  return std::make_unique<PlanarPool>(site, SlidingWindow(site), combiner_of(node) == Combiner::kMax);
}

}  // namespace camshaft::cpu
