#include "backends/cuda/lowering/product_cost.h"

#include <algorithm>

namespace camshaft::cuda {
namespace {

// The cost of loading an element of A, as the number of columns that the tensor cores multiply it by meanwhile. With
// fewer columns than that, they wait for the loads. Both numbers are rough estimates.

/// Where a pixel's channels come in whole cache lines of 128 bytes.
constexpr int64_t kLineChannels = 64;
constexpr double kColumnsToHideWholeLines = 96;
/// A shorter run takes a request of its own, whose time does not depend on its length, so its elements share this.
constexpr double kColumnsToHideRequest = 5120;
/// A run is at least one pack, and is otherwise the largest power of two that divides the channels.
constexpr int64_t kShortestRun = 8;

double columns_to_hide_load(int64_t channels) {
  if (channels % kLineChannels == 0) return kColumnsToHideWholeLines;
  return kColumnsToHideRequest / static_cast<double>(std::max(channels & -channels, kShortestRun));
}

}  // namespace

double product_cost(int64_t taps, int64_t channels, int64_t columns) {
  return static_cast<double>(taps * channels) * std::max(static_cast<double>(columns), columns_to_hide_load(channels));
}

}  // namespace camshaft::cuda
