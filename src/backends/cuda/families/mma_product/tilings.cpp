#include "backends/cuda/families/mma_product/tilings.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "base/text.h"

namespace camshaft::cuda::mma {
namespace {

constexpr Tiling kTilings[] = {
    {256, 128, 64, 64, 64},
    {256, 32, 64, 32, 64},
    {128, 32, 32, 32, 128},
    {128, 128, 64, 64, 64},
    {128, 128, 64, 64, 128},
    {128, 128, 64, 32, 64},
    {128, 128, 64, 32, 128},
    {256, 64, 64, 64, 64},
    {128, 96, 32, 96, 64},
    {128, 64, 64, 32, 64},
    {128, 64, 64, 32, 128},
    {128, 64, 32, 32, 64},
    {128, 64, 32, 32, 128},
    {64, 128, 32, 64, 64},
    {64, 96, 16, 96, 64},
    {64, 64, 32, 32, 64},
    {64, 64, 32, 32, 128},
    {128, 32, 32, 32, 64},
    {64, 32, 16, 32, 64},
    {32, 32, 16, 32, 64},
    // With few tiles, more warps share each.
    {128, 64, 64, 32, 128, 2},
    {64, 64, 32, 32, 128, 2},
    {64, 32, 32, 32, 256, 4},
    {32, 64, 32, 32, 256, 4},
    {64, 32, 16, 32, 128, 2},
    {32, 32, 16, 32, 256, 4},
    {16, 32, 16, 32, 256, 8},
};

/// What every card from Ampere on gives one block.
constexpr int kMostSharedBytes = 96 << 10;

// For one multiprocessor, in cycles. They were fitted to some 900 timings of fp16 layers on an H100.
constexpr double kSharedBytesInCycle = 200;
constexpr double kLoadedBytesInCycle = 96;
constexpr double kContention = 0.5;  // More time for a load, when every multiprocessor loads.
constexpr double kLoadLatency = 630;
constexpr double kStep = 150;
constexpr double kStartAndEnd = 2900;
constexpr double kInstructionsInCycle = 61;
constexpr double kSecondKernel = 3100;
constexpr double kAddedBytesInCycle = 10;
/// Hopper and the data-centre Blackwells reach no more with mma.sync.
constexpr double kMostHalfFlops = 2000;

/// The time of two activities that overlap, though not perfectly.
double overlap(double first, double second) { return std::hypot(first, second); }

class Estimate {
 public:
  Estimate(const Product& product, const Target& target)
      : product_(product),
        target_(target),
        rows_(typical_value(tiled_rows(product))),
        images_(typical_value(product.images().value_or(1))) {}

  int64_t tiles(const Tiling& tiling) const {
    return images_ * divide_up(rows_, tiling.rows) * divide_up(product_.n.value(), tiling.columns);
  }
  int64_t steps(const Tiling& tiling) const {
    return divide_up(divide_up(chunks_of(product_) * kChunkBytes, tiling.step_bytes), tiling.splits);
  }
  /// On the busiest multiprocessor.
  int64_t blocks(const Tiling& tiling) const {
    return divide_up(tiles(tiling) * tiling.splits, target_.multiprocessors);
  }

  double cycles(const Tiling& tiling) const {
    const double area = tiling.rows * tiling.columns;
    const double flops = std::min<double>(target_.features().flops.half, kMostHalfFlops);
    const double fragments = area / tiling.warp_rows + area / tiling.warp_columns;
    const double products = area * (splits_floats(product_) ? 3 : 1) / flops;
    const double rounds = static_cast<double>(tiles(tiling) * tiling.splits) / target_.multiprocessors;
    const double loads =
        (tiling.rows + tiling.columns) * (1 + kContention * std::min(rounds, 1.0)) / kLoadedBytesInCycle;
    const double step = tiling.step_bytes * overlap(overlap(products, fragments / kSharedBytesInCycle), loads);
    const auto count = static_cast<double>(steps(tiling));
    const double finishing = area * (product_.epilogue.instructions + 3) / kInstructionsInCycle;
    const double main_loop = count * overlap(step + kStep, kLoadLatency / tiling.stages);
    const double alone = kStartAndEnd + main_loop + finishing * tiling.slices;
    const auto in_turn = static_cast<double>(blocks(tiling));
    const double waits = (alone - count * step - finishing) / std::min<double>(resident_blocks(tiling), in_turn);
    const double adding = tiling.splits > 1 ? kSecondKernel + rounds * area * sizeof(float) / kAddedBytesInCycle : 0;
    return in_turn * (count * step + finishing + waits) + adding;
  }

 private:
  int resident_blocks(const Tiling& tiling) const {
    constexpr int kRegisters = 1 << 16;
    constexpr int kOtherRegisters = 64;
    const int sums = tiling.warp_rows * tiling.warp_columns / 32 * (splits_floats(product_) ? 2 : 1);
    return std::max(1, std::min(kRegisters / tiling.threads() / (sums + kOtherRegisters),
                                target_.max_shared_bytes / tiling.shared_bytes()));
  }

  const Product& product_;
  const Target& target_;
  const int64_t rows_;
  const int64_t images_;
};

/// Blocks that have a multiprocessor to themselves hide their loads' latency only with more stages.
int stages_for(const Tiling& tiling, const Estimate& estimate, const Target& target) {
  const int fitting = kMostSharedBytes / ((tiling.rows + tiling.columns) * tiling.step_bytes);
  const int useful = !target.features().has_async_mma ? 2
                     : estimate.blocks(tiling) == 1   ? 6
                     : tiling.step_bytes > 64         ? 3
                                                      : 4;
  return static_cast<int>(std::min<int64_t>({estimate.steps(tiling), fitting, useful}));
}

}  // namespace

int Tiling::shared_bytes() const {
  return std::max(stages * (rows + columns) * step_bytes, (slices - 1) * rows * columns * int{sizeof(float)});
}

std::string Tiling::name() const {
  return fmt::format("{}x{}x{}_w{}x{}x{}_k{}", rows, columns, step_bytes, warp_rows, warp_columns, slices, splits);
}

int64_t chunks_of(const Product& product) {
  return (product.b.value.element_count() / product.n).value() * product.b.element_bytes() / kChunkBytes;
}

std::vector<Tiling> tilings_for(const Product& product, const Target& target) {
  constexpr int kMostSumsOfSplitFloats = 64 * 32;
  const Estimate estimate(product, target);
  std::vector<Tiling> tilings;
  for (Tiling tiling : kTilings) {
    if (splits_floats(product) && tiling.warp_rows * tiling.warp_columns > kMostSumsOfSplitFloats) continue;
    if (!target.features().has_async_mma && tiling.step_bytes > 64) continue;
    std::optional<Tiling> best_split;
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
      tiling.splits = splits;
      if (splits > 1 && (product.images() || !product.rows().is_constant() || estimate.steps(tiling) < 2 ||
                         estimate.blocks(tiling) > 2)) {
        break;
      }
      tiling.stages = stages_for(tiling, estimate, target);
      if (splits == 1) {
        tilings.push_back(tiling);
      } else if (!best_split || estimate.cycles(tiling) < estimate.cycles(*best_split)) {
        best_split = tiling;
      }
    }
    if (best_split) tilings.push_back(*best_split);
  }
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& tiling) { return estimate.cycles(tiling); });
  tilings.resize(std::min<size_t>(tilings.size(), kMostOfOneKind));
  return tilings;
}

}  // namespace camshaft::cuda::mma
