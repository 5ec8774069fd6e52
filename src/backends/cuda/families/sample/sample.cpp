// Weighted sums or maxima of an image's pixels. The kernels work out their own taps.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/families/sample/sample_rewrites.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"
#include "ir/composites.h"

namespace camshaft::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWarpSize = 32;

KernelWriter kernel_with_lambdas(const Request& request, const Lanes& lanes, const Dim& sums) {
  const Node& node = *request.group.anchor;
  const Value x = node.operand(0);
  const std::vector<const Node*> sites = fault_sites_of(request.group);
  KernelWriter kernel(request.group, request.target, "sample.cuh");
  const auto checked = [&](std::string_view index, int axis) {
    return fmt::format("checked_index({}, {}, true, fault, {})", index, kernel.print(x.dim(axis)),
                       std::ranges::find(sites, &node) - sites.begin());
  };
  const Dim region = Dim::index("region", node.result().dim(0));
  kernel.define({.name = "image_of", .value = node.operand(1), .indices = {region}, .position = region});
  kernel.statement(
      fmt::format("const auto read_image = [&](Index region) {{ return {}; }};", checked("image_of(region)[0]", 0)));
  for (const int axis : {1, 2}) {
    const Value indices = node.operand(2 * axis);
    const Dims at{region, Dim::index("place", indices.dim(1)), Dim::index("tap", indices.dim(2))};
    kernel.define({.name = fmt::format("index{}", axis), .value = indices, .indices = at, .coordinates = at});
    kernel.define(
        {.name = fmt::format("weight{}", axis), .value = node.operand(2 * axis + 1), .indices = at, .coordinates = at});
    kernel.statement(fmt::format("const auto {} = [&](auto... at) {{ return Tap{{{}, weight{}(at...)[0]}}; }};",
                                 axis == 1 ? "read_row" : "read_column",
                                 checked(fmt::format("index{}(at...)[0]", axis), axis), axis));
  }
  const Dim pack = Dim::index("pack", x.dim(3) / lanes.width);
  const Dim channel = pack * lanes.width + lanes.index;
  const Dims pixel{Dim::index("image", x.dim(0)), Dim::index("row", x.dim(1)), Dim::index("column", x.dim(2))};
  kernel.define({.name = "read_pixel",
                 .value = x,
                 .indices = {pixel[0], pixel[1], pixel[2], pack},
                 .lanes = lanes,
                 .coordinates = Dims{pixel[0], pixel[1], pixel[2], channel},
                 .condition = less(0, x.element_count())});
  const Dim sum = Dim::index("sum", sums);
  kernel.define_epilogue({sum, pack}, lanes, sum * x.dim(3) + channel);
  return kernel;
}

void propose(const Request& request, Tactics& tactics) {
  constexpr int64_t kFewPacks = 4;
  constexpr int64_t kFewTaps = 4;
  const Node& node = *request.group.anchor;
  const Dims& dims = node.result().dims();
  const Lanes lanes(pack_width(dims[3], full_width(node.operand(0).dtype())));
  const Dim sums = dims[0] * dims[1] * dims[2];
  const Dim packs = dims[3] / lanes.width;
  const Dims sizes{sums, dims[1], dims[2], packs, node.operand(2).dim(2), node.operand(4).dim(2)};
  const bool has_few_packs = packs.is_constant() && packs.value() <= kFewPacks;
  const int64_t thread_packs = has_few_packs ? std::max<int64_t>(packs.value(), 1) : 1;
  const bool takes_warps = !has_few_packs && !provably_le(sizes[4] * sizes[5], kFewTaps);
  const std::string_view pooling = takes_largest(node) ? "LargestPixel" : "WeightedSum";

  KernelWriter kernel = kernel_with_lambdas(request, lanes, sums);
  kernel.statement(
      fmt::format("{}({{{}}}, read_image, read_row, read_column, read_pixel, fetch, finish);",
                  takes_warps ? fmt::format("sample_in_warps<{}, {}>", pooling, lanes.width)
                              : fmt::format("sample_in_threads<{}, {}, {}>", pooling, lanes.width, thread_packs),
                  join(sizes, ", ", [&](const Dim& size) { return "Index(" + kernel.print(size) + ")"; })));
  tactics.push_back(generated_tactic("sample", request.group,
                                     {{.function = kernel.finish("sample", launch_bounds(kThreads)),
                                       .blocks_x = takes_warps ? ceil_div(sums, kThreads / kWarpSize)
                                                               : ceil_div(sums * packs / thread_packs, kThreads),
                                       .blocks_y = takes_warps ? ceil_div(packs, kWarpSize) : 1,
                                       .threads = kThreads}}));
}

}  // namespace

extern const Family kSampleFamily{
    .name = "sample",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kSample); },
    .claims = [](const Anchor& anchor) { return compute_type(anchor.node->result().dtype()) == DType::kFloat32; },
    .propose = propose,
    .computes_operand = [](const Anchor& /*anchor*/, int operand) { return operand > 0; },
    .takes_epilogue = true,
    .rewrites = sample_rewrites,
};

}  // namespace camshaft::cuda
