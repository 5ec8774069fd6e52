// Finds the open keys of each row of a mask, which it computes as it goes.
#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"
#include "ir/composites.h"

namespace camshaft::cuda {
namespace {

constexpr int kBlockRows = 4;

void propose(const Request& request, Tactics& tactics) {
  const Value bias = request.group.anchor->operand(0);
  const Lanes lanes(pack_width(bias.dim(3), full_width(bias.dtype())));
  const Dim rows = product(std::span(bias.dims()).first(3));
  const Dim packs = bias.dim(3) / lanes.width;
  const Dim row = Dim::index("row", rows);
  const Dim pack = Dim::index("pack", packs);
  KernelWriter kernel(request.group, request.target, "mask_spans.cuh");
  kernel.define({.name = "read",
                 .value = bias,
                 .indices = {row, pack},
                 .lanes = lanes,
                 .position = row * bias.dim(3) + pack * lanes.width + lanes.index});
  kernel.statement(fmt::format("mask_spans<{}>(out0, {}, {}, {}, read);", lanes.width, kernel.print(rows),
                               kernel.print(packs), kMaskDepth));
  tactics.push_back(generated_tactic("mask spans", request.group,
                                     {{.function = kernel.finish("mask_spans", launch_bounds(kBlockRows * 32)),
                                       .blocks_x = ceil_div(rows, kBlockRows),
                                       .threads = kBlockRows * 32}}));
}

}  // namespace

extern const Family kMaskSpansFamily{
    .name = "mask spans",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kMaskSpans); },
    .claims = [](const Anchor& anchor) { return anchor.target.features().has_async_mma; },
    .propose = propose,
    .computes_operand = computes_any_operand,
};

}  // namespace camshaft::cuda
