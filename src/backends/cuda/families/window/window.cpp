// Pools, and the general path of depthwise convolutions.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/product/window_taps.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  constexpr int kThreads = 128;
  const Node& node = *group.anchor;
  const Value x = node.operand(0);
  const Dims size = to_dims(window_of(node).size);
  const Lanes lanes(pack_width(x.dim(-1), size_of(x.dtype()) == 1 ? 16 : full_width(x.dtype())));
  const Dim packs = node.result().element_count() / lanes.width;
  const Dim pack = Dim::index("pack", packs);
  const Dim tap = Dim::index("tap", product(size));

  // The lanes are channels, so the pixel is worked out without them.
  Dims pack_dims = node.result().dims();
  pack_dims.back() = pack_dims.back() / lanes.width;
  const Dims at = delinearize(pack, pack_dims);
  const Dim channel = at.back() * lanes.width + lanes.index;
  const Dims tap_at = delinearize(tap, size);
  TapSource source = source_of_tap(node, at, tap_at);
  source.pixel.push_back(channel);

  const bool is_pool = node.op() == Op::kPool;
  KernelWriter kernel(group, target, "window.cuh");
  kernel.declare(fmt::format("using Reducer = {}<{}>;", is_pool && combiner_of(node) == Combiner::kMax ? "Max" : "Sum",
                             register_type_name(x.dtype())));
  kernel.define({.name = is_pool ? "read" : "read_input",
                 .value = x,
                 .indices = {pack, tap},
                 .lanes = lanes,
                 .coordinates = source.pixel,
                 .condition = source.is_inside,
                 .otherwise = "Reducer::empty()"});
  if (!is_pool) {
    Dims weight_at = tap_at;
    weight_at.insert(weight_at.begin(), channel);
    weight_at.emplace_back(0);
    kernel.define({.name = "read_weight",
                   .value = node.operand(1),
                   .indices = {pack, tap},
                   .lanes = lanes,
                   .coordinates = weight_at});
    kernel.statement(
        "const auto read = [&](Index pack, Index tap) { return multiply(read_input(pack, tap), read_weight(pack, "
        "tap)); };");
  }
  kernel.define_epilogue({pack}, lanes, pack * lanes.width + lanes.index);
  kernel.statement(fmt::format("slide_window<Reducer, {}, {}>(sweep, {}, read, fetch, finish);", product(size),
                               lanes.width, kernel.print(packs)));
  tactics.push_back(generated_tactic("window", group,
                                     {{.function = kernel.finish("window", launch_bounds(kThreads)),
                                       .blocks_x = ceil_div(packs, kThreads),
                                       .threads = kThreads,
                                       .can_go_back = true}}));
}

/// The maximum over a large window is that of its rows' maxima, which takes far fewer taps.
Outcome separate_max_pool(Rewriter& rewriter, Value root) {
  constexpr int64_t kLeastSide = 5;
  if (root.op() != Op::kPool || root.rank() != 4 || combiner_of(root.node()) != Combiner::kMax)
    return Outcome::no_match();
  const Window window = window_of(root.node());
  if (std::ranges::min(window.size) < kLeastSide || window.strides != Ints{1, 1}) return Outcome::no_match();
  Value pooled = root.operand(0);
  for (const int left_alone : {0, 1}) {
    Window line = window;
    line.size[left_alone] = 1;
    line.pads_before[left_alone] = line.pads_after[left_alone] = 0;
    pooled = pool(pooled, line, Combiner::kMax);
    pooled.node().set_dtype(0, left_alone == 0 ? root.operand(0).dtype() : root.dtype());
  }
  return rewriter.replace(root, pooled);
}

}  // namespace

extern const Family kWindowFamily{
    .name = "window",
    .supports =
        [](const Anchor& anchor) { return anchor.product ? anchor.product->is_depthwise() : anchor.is(Op::kPool); },
    .propose = propose,
    .computes_operand = [](const Anchor& anchor, int operand) { return anchor.is(Op::kPool) || operand == 1; },
    .reads_strided = reads_image,
    .takes_epilogue = true,
    .rewrites =
        [](const Target& /*target*/) {
          return Rules{{"separate_max_pool", separate_max_pool}};
        },
};

}  // namespace camshaft::cuda
