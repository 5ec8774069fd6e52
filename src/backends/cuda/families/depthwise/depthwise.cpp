// Two-dimensional depthwise convolutions, in register tiles.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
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
double estimate_cost(const Product& conv, const Target& target, const Tile& tile) {
  const Window& window = conv.convolution.value().window;
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const auto tiles = [&](int axis, int size) {
    return real((typical_value(conv.node->result().dim(axis)) + size - 1) / size);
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

/// Turns the tiles' sums into the mean of each image and channel.
Grid mean_grid(const KernelGroup& group, const Target& target, const Dim& tiles) {
  const Dims& dims = group.anchor->result().dims();
  const int slices = static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(typical_value(tiles) / 8, 1, 32)));
  const int items = 2 * kThreads / slices;
  KernelWriter kernel(group, target, "reduce.cuh");
  kernel.declare(
      fmt::format("struct Config {{\n  static constexpr int kItems = {}, kSlices = {}, kWidth = 1;\n  static constexpr "
                  "bool kLanesAreColumns = true;\n}};",
                  items, slices));
  kernel.statement(fmt::format("const Index tiles = {}, channels = {}, pixels = {};", kernel.print(tiles),
                               kernel.print(dims[3]), kernel.print(dims[1] * dims[2])));
  kernel.statement(
      "const auto read = [&](Index item, Index tile) {\n"
      "    return splat<1>(static_cast<const float*>(workspace)[(item / channels * tiles + tile) * channels + item % "
      "channels]);\n  };");
  kernel.statement(
      fmt::format("reduce<Config, Sum<float>>({}, tiles, read, [&](Index item, float sum) {{ store(out1 + item, "
                  "splat<1>(sum / pixels)); }});",
                  kernel.print(dims[0] * dims[3])));
  return {.function = kernel.finish("merge", launch_bounds(items * slices)),
          .blocks_x = ceil_div(dims[0] * dims[3], items),
          .threads = items * slices};
}

std::unique_ptr<Tactic> depthwise_tactic(const Request& request, const Tile& tile) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const Product& conv = *request.product;
  const Window& window = conv.convolution.value().window;
  const Value x = conv.a.value;
  const Dims& dims = conv.node->result().dims();
  const Lanes lanes(tile.channels);
  const Dim packs = dims[3] / tile.channels;
  const Dim pack = Dim::index("pack", packs);
  const Dim channel = pack * tile.channels + lanes.index;
  const Dim tap_y = Dim::index("tap_y", window.size[0]);
  const Dim tap_x = Dim::index("tap_x", window.size[1]);
  const Dims pixel{Dim::index("image", dims[0]), Dim::index("y", dims[1]), Dim::index("x", dims[2])};

  KernelWriter kernel(group, target, "depthwise.cuh");
  kernel.declare(
      fmt::format("struct Config {{\n  static constexpr int kChannels = {}, kTileHeight = {}, kTileWidth = {};\n"
                  "  static constexpr int kTapsHigh = {}, kTapsWide = {}, kStride = {};\n  static constexpr bool "
                  "kSumsTiles = {};\n}};",
                  tile.channels, tile.height, tile.width, window.size[0], window.size[1], window.strides[0],
                  conv.summary.has_value()));
  kernel.define({.name = "read_weight",
                 .value = conv.b.value,
                 .indices = {pack, tap_y, tap_x},
                 .lanes = lanes,
                 .coordinates = Dims{channel, tap_y, tap_x, 0}});
  kernel.define_epilogue({pixel[0], pixel[1], pixel[2], pack}, lanes,
                         linearize({pixel[0], pixel[1], pixel[2], channel}, dims));
  const FactorPlace& image = conv.a_place.value();
  const Dims sizes{dims[0],
                   x.dim(1),
                   x.dim(2),
                   dims[1],
                   dims[2],
                   packs,
                   window.pads_before[0],
                   window.pads_before[1],
                   image.leading_stride};
  kernel.statement(fmt::format(
      "depthwise<Config>(sweep, {} + ({}), {{{}}}, static_cast<float*>(workspace), read_weight, fetch, finish);",
      kernel.input_name(group.inputs[image.slot]), kernel.print(image.offset),
      join(sizes, ", ", [&](const Dim& size) { return "Index(" + kernel.print(size) + ")"; })));
  const Dim tiles = ceil_div(dims[1], tile.height) * ceil_div(dims[2], tile.width);
  std::vector<Grid> grids{{.function = kernel.finish("depthwise", fmt::format("__launch_bounds__({}, 3)", kThreads)),
                           .blocks_x = ceil_div(dims[0] * tiles * packs, kThreads),
                           .threads = kThreads,
                           .can_go_back = true}};
  const std::string shape = fmt::format("{}x{}x{}", tile.height, tile.width, tile.channels);
  if (!conv.summary) return generated_tactic("depthwise " + shape, group, std::move(grids));
  grids.push_back(mean_grid(group, target, tiles));
  return generated_tactic("depthwise-mean " + shape, group, std::move(grids),
                          dims[0] * tiles * dims[3] * int64_t{sizeof(float)});
}

bool supports(const Anchor& anchor) {
  constexpr int64_t kMostTaps = 121;
  if (!anchor.product || !anchor.product->is_depthwise()) return false;
  const Convolution& convolution = anchor.product->convolution.value();
  const Window& window = convolution.window;
  return window.rank() == 2 && !convolution.is_transposed && window.dilations == Ints{1, 1} &&
         window.strides[0] == window.strides[1] && window.size[0] * window.size[1] <= kMostTaps &&
         anchor.product->sum_dtype == DType::kFloat32;
}

bool takes_summary(const Anchor& anchor, const Node& reduction) {
  const std::optional<Summary> summary = summary_of(*anchor.product, reduction);
  return summary && summary->kind == Summary::Kind::kMean;
}

void propose(const Request& request, Tactics& tactics) {
  const Product& conv = *request.product;
  if (!conv.a_place) return;
  std::vector<std::pair<double, Tile>> ranked;
  for (const int channels : {1, 2, 4, 8}) {
    if (channels > full_width(conv.a.dtype) || conv.groups % channels != 0) continue;
    for (const int height : {1, 2, 4, 7}) {
      for (const int width : {1, 2, 4, 7}) {
        const Tile tile{channels, height, width};
        if (const double cost = estimate_cost(conv, request.target, tile); std::isfinite(cost))
          ranked.emplace_back(cost, tile);
      }
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  ranked.resize(std::min<size_t>(ranked.size(), kMostOfOneKind));
  for (const auto& [cost, tile] : ranked) tactics.push_back(depthwise_tactic(request, tile));
}

}  // namespace

extern const Family kDepthwiseFamily{
    .name = "depthwise",
    .supports = supports,
    .propose = propose,
    .computes_operand = [](const Anchor& /*anchor*/, int operand) { return operand == 1; },
    .reads_strided = reads_image,
    .takes_epilogue = true,
    .takes_summary = takes_summary,
};

}  // namespace camshaft::cuda
