// Two-dimensional depthwise convolutions, in register tiles.
#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/generated_tactic.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kThreads = 128;

struct Tile {
  int channels;
  int height;
  int width;
};

/// Instructions for one result, stretched by wasted lanes and by too few threads to hide latency.
double estimate_cost(const Node& conv, const Window& window, const Target& target, const Tile& tile) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const auto tiles = [&](int axis, int size) {
    return real((typical_value(conv.result().dim(axis)) + size - 1) / size);
  };
  const double threads = tiles(0, 1) * tiles(1, tile.height) * tiles(2, tile.width) * tiles(3, tile.channels);
  const double taps = real(window.size[0] * window.size[1]);
  const double columns = real((tile.width - 1) * window.strides[0] + window.size[1]);
  const double loads = real((tile.height - 1) * window.strides[0] + window.size[0]) * columns + taps;
  const double instructions =
      tile.height * tile.width * (tile.channels * (taps + 6) + 4) + loads * (tile.channels + 4) + 60;
  const double registers =
      tile.channels * (tile.height * tile.width + 1.5 * columns + real(tile.height * window.size[1])) + 24;
  if (registers > 200) return std::numeric_limits<double>::infinity();
  return std::max(threads, target.multiprocessors * 512.0) * instructions * std::max(registers / 110, 1.0);
}

std::unique_ptr<Tactic> depthwise_tactic(const KernelGroup& group, const Target& target, const Window& window,
                                         const Tile& tile) {
  const Node& conv = *group.anchor;
  const Value x = conv.operand(0);
  const Dims& dims = conv.result().dims();
  const Lanes lanes(tile.channels);
  const Dim packs = dims[3] / tile.channels;
  const Dim pack = Dim::index("pack", packs);
  const Dim channel = pack * tile.channels + lanes.index;
  const Dim tap_y = Dim::index("tap_y", window.size[0]);
  const Dim tap_x = Dim::index("tap_x", window.size[1]);
  const Dims pixel{Dim::index("image", dims[0]), Dim::index("y", dims[1]), Dim::index("x", dims[2])};

  KernelWriter kernel(group, target, "depthwise.cuh");
  kernel.declare(
      fmt::format("struct Config {{ static constexpr int kChannels = {}, kTileHeight = {}, kTileWidth = {}, kTapsHigh "
                  "= {}, kTapsWide = {}, kStride = {}; }};",
                  tile.channels, tile.height, tile.width, window.size[0], window.size[1], window.strides[0]));
  kernel.define({.name = "read_weight",
                 .value = conv.operand(1),
                 .indices = {pack, tap_y, tap_x},
                 .lanes = lanes,
                 .coordinates = Dims{channel, tap_y, tap_x, 0}});
  kernel.define_epilogue({pixel[0], pixel[1], pixel[2], pack}, lanes,
                         linearize({pixel[0], pixel[1], pixel[2], channel}, dims));
  const Dims sizes{dims[0], x.dim(1), x.dim(2), dims[1], dims[2], packs, window.pads_before[0], window.pads_before[1]};
  kernel.statement(
      fmt::format("depthwise<Config>({}, {{{}}}, read_weight, fetch, finish);", kernel.input_name(x),
                  join(sizes, ", ", [&](const Dim& size) { return "Index(" + kernel.print(size) + ")"; })));
  const Dim threads = dims[0] * ceil_div(dims[1], tile.height) * ceil_div(dims[2], tile.width) * packs;
  return generated_tactic(fmt::format("depthwise {}x{}x{}", tile.height, tile.width, tile.channels), group,
                          {{.function = kernel.finish("depthwise", fmt::format("__launch_bounds__({}, 3)", kThreads)),
                            .blocks_x = ceil_div(threads, kThreads),
                            .threads = kThreads}});
}

}  // namespace

void propose_depthwise(const KernelGroup& group, const Target& target, Tactics& tactics) {
  const Node& conv = *group.anchor;
  const Window window = window_of(conv);
  const Value x = conv.operand(0);
  if (window.rank() != 2 || conv.attributes().flag("transposed") || window.dilations != Ints{1, 1} ||
      window.strides[0] != window.strides[1] || window.size[0] * window.size[1] > 121 ||
      compute_type(x.dtype()) != DType::kFloat32) {
    return;
  }
  std::vector<std::pair<double, Tile>> ranked;
  for (const int channels : {1, 2, 4, 8}) {
    if (channels > full_width(x.dtype()) || !provably_multiple_of(x.dim(-1), channels)) continue;
    for (const int height : {1, 2, 4, 7}) {
      for (const int width : {1, 2, 4, 7}) {
        const Tile tile{channels, height, width};
        if (const double cost = estimate_cost(conv, window, target, tile); std::isfinite(cost))
          ranked.emplace_back(cost, tile);
      }
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  ranked.resize(std::min<size_t>(ranked.size(), kMostOfOneKind));
  for (const auto& [cost, tile] : ranked) tactics.push_back(depthwise_tactic(group, target, window, tile));
}

}  // namespace camshaft::cuda
