// Groups with no anchor: one pass over the elements of the output.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// Packs fill a 16-byte access of the narrowest of the large tensors.
int widest_pack(const KernelGroup& group) {
  const Value output = group.outputs.front();
  int width = full_width(output.dtype());
  for (const Value input : group.inputs) {
    if (typical_value(input.element_count()) * 4 >= typical_value(output.element_count()))
      width = std::max(width, full_width(input.dtype()));
  }
  return pack_width(output.element_count(), size_of(output.dtype()) == 8 ? std::min(width, 4) : width);
}

/// A row's length in packs: the fewest trailing axes that hold whole packs and fill a memory sector.
Dim columns_of(Value output, int width) {
  Dim elements = 1;
  for (int axis = output.rank() - 1; axis >= 0; --axis) {
    elements *= output.dim(axis);
    if (provably_multiple_of(elements, width) && typical_value(elements) * size_of(output.dtype()) >= 64) break;
  }
  const Dim columns = elements / width;
  // A long row is cut up, so that there are several rows to unroll over.
  return typical_value(columns) > 1024 && provably_multiple_of(columns, 32) ? Dim(32) : columns;
}

std::unique_ptr<Tactic> loop_tactic(const KernelGroup& group, const Target& target, int width, const Dim& columns,
                                    int rows) {
  const Value output = group.outputs.front();
  const Dim packs = output.element_count() / width;
  const Dim bands = packs / columns / rows;
  const Dim band = Dim::index("band", bands);
  const Dim row = Dim::index("row", rows);
  const Dim column = Dim::index("column", columns);
  const Dim start = ((band * rows + (rows == 1 ? 0 : row)) * columns + (columns == 1 ? 0 : column)) * width;
  const Lanes lanes(width);
  const int threads = typical_value(packs) / rows >= int64_t{target.multiprocessors} * 512 ? 256 : 128;

  KernelWriter kernel(group, target, "elementwise.cuh");
  kernel.define({.name = "compute",
                 .value = output,
                 .indices = {band, row, column},
                 .lanes = lanes,
                 .position = start + lanes.index});
  kernel.statement(fmt::format("const auto locate = [&](Index band, Index row, Index column) {{ return {}; }};",
                               kernel.print(group.output_spacing.distance_to(start))));
  kernel.statement(fmt::format("for_each_pack<{}>(sweep, out0, {}, {}, compute, locate);", rows, kernel.print(bands),
                               kernel.print(columns)));
  return generated_tactic(fmt::format("loop {}x{}", rows, width), group,
                          {{.function = kernel.finish("loop", launch_bounds(threads)),
                            .blocks_x = ceil_div(packs / rows, threads),
                            .threads = threads,
                            .can_go_back = true}});
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const Value output = group.outputs.front();
  const int width = widest_pack(group);
  const Dim columns = columns_of(output, width);
  const int64_t packs = typical_value(output.element_count() / width);
  for (const int rows : {4, 2}) {
    const bool fills_gpu = packs / rows >= int64_t{target.multiprocessors} * 256;
    if (fills_gpu && provably_multiple_of(output.element_count() / width / columns, rows)) {
      tactics.push_back(loop_tactic(group, target, width, columns, rows));
    }
  }
  tactics.push_back(loop_tactic(group, target, width, columns, 1));
}

}  // namespace

extern const Family kLoopFamily{
    .name = "loop",
    .supports = [](const Anchor& anchor) { return anchor.node == nullptr; },
    .propose = propose,
};

}  // namespace camshaft::cuda
