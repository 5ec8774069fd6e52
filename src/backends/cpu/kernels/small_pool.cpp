#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/padded_planes.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/small_pools.h"
#include "base/dtypes.h"

namespace camshaft::cpu {
namespace {

/// The kernel runs down strips of columns, which would sweep wider planes too many times.
constexpr int64_t kWidestPlane = 64;
constexpr int64_t kMostOverlap = 3;
constexpr int64_t kTaskElements = 1024;

PoolAxis pool_axis(const SlidingWindow& window, int axis) {
  return {window.input[axis], window.output[axis], window.size[axis], window.strides[axis], window.pads_before[axis]};
}

class SmallPlanarPool final : public Tactic {
 public:
  SmallPlanarPool(Site& site, const SlidingWindow& window)
      : pool_{pool_axis(window, 0), pool_axis(window, 1), combiner_of(site.anchor()) == Combiner::kMax},
        lines_{window.output_lines, divide_up(kTaskElements, pool_.across.output)},
        image_(site, site.anchor().operand(0), DType::kFloat32),
        writer_(site, DType::kFloat32),
        threads_(threads_for(site.count_of(site.anchor().result()) * window.taps(), site.threads())),
        buffer_(site.reserve_for<float>(lines_.size * pool_.across.output, threads_)) {}

  void run(const Frame& frame) const override {
    const auto* const image = image_.get<float>(frame);
    run_tasks(threads_, lines_.count(), [&](int64_t task, int thread) {
      const Range lines = lines_[task];
      const Range range{lines.first * pool_.across.output, lines.count * pool_.across.output};
      auto* const results = static_cast<float*>(writer_.target(frame, range.first, buffer_.in(frame, thread)));
      run_small_pool(pool_, image, lines.first, lines.count, results);
      writer_.write(frame, range, results);
    });
  }

  std::string description() const override { return "small planar pool"; }

 private:
  SmallPool pool_;
  Partition lines_;
  DenseOperand image_;
  Writer writer_;
  int threads_;
  Scratch buffer_;
};

}  // namespace

bool suits_small_pool(const Window& window) {
  const auto is_small = [](int64_t size) { return size <= kSmallPoolReach; };
  const auto is_small_pad = [](const Dim& pad) { return provably_le(0, pad) && provably_le(pad, kSmallPoolReach); };
  return window.rank() == 2 && window.dilations == Ints{1, 1} && std::ranges::all_of(window.size, is_small) &&
         std::ranges::all_of(window.strides, is_small) && std::ranges::all_of(window.pads_before, is_small_pad);
}

TacticPtr try_small_pool(Site& site) {
  const Node& node = site.anchor();
  const Ints shape = site.shape_of(node.operand(0));
  if (!suits_small_pool(window_of(node)) || shape[3] != 1 || shape[2] > kWidestPlane || element_count(shape) == 0 ||
      compute_type(node.result().dtype()) != DType::kFloat32 || !site.group().output_spacing.is_dense()) {
    return nullptr;
  }
  // Each line merges its rows anew, where the planar pool shares that work.
  const Window window = window_of(node);
  if (window.size[0] > kMostOverlap * window.strides[0] && suits_padded_planes(window, site.shape_of(node.result())[2]))
    return nullptr;
  return std::make_unique<SmallPlanarPool>(site, SlidingWindow(site));
}

}  // namespace camshaft::cpu
