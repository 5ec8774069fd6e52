// Groups with no anchor that read across the output's rows, as a change of layout does.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"
#include "plan/coordinates.h"
#include "plan/elemental.h"

namespace camshaft::cuda {
namespace {

// As in transpose.cuh.
constexpr int kThreads = 256;
constexpr int kTileRows = 32;
constexpr int kTileColumns = 64;

/// Neighbouring axes of the output, from `first` to just before `end`, along which an input is contiguous.
struct Run {
  size_t first = 0;
  size_t end = 0;
};

std::optional<Run> contiguous_run(const Dims& dims, const Dims& strides) {
  const auto found = std::ranges::find(strides, Dim(1));
  if (found == strides.end()) return std::nullopt;
  const auto axis = static_cast<size_t>(found - strides.begin());
  Run run{axis, axis + 1};
  while (run.first > 0 && strides[run.first - 1] == strides[run.first] * dims[run.first]) --run.first;
  return run;
}

/// That of the largest input, if most of what the group reads is not contiguous along the output's last axis.
std::optional<Run> run_of_reads(const KernelGroup& group) {
  const Value output = group.outputs.front();
  const Dims indices = indices_over(output.dims());
  ElementalProgram program(group);
  program.element_at(output, indices);
  std::optional<Run> best;
  int64_t largest = 0;
  int64_t balance = 0;
  for (const Instruction& load : program.instructions()) {
    if (load.kind != Instruction::Kind::kLoad) continue;
    Dim position = load.index;
    const std::optional<Dims> strides = take_strides(position, indices);
    const std::optional<Run> run = strides ? contiguous_run(output.dims(), *strides) : std::nullopt;
    const bool crosses = run && run->end < indices.size() && strides->back() != 0;
    const int64_t count =
        std::min(typical_value(group.inputs[load.slot].element_count()), typical_value(output.element_count()));
    balance += crosses ? count : -count;
    if (crosses && count > largest) std::tie(best, largest) = std::pair(run, count);
  }
  return balance > 0 ? best : std::nullopt;
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Value output = group.outputs.front();
  const std::optional<Run> run = run_of_reads(group);
  if (!run) return;
  const std::span<const Dim> dims = output.dims();
  const Dim batch = product(dims.first(run->first));
  const Dim rows = product(dims.subspan(run->first, run->end - run->first));
  const Dim columns = product(dims.subspan(run->end));
  if (typical_value(rows) < kTileRows / 2 || typical_value(columns) < kTileColumns / 2) return;

  const Dims at{Dim::index("entry", batch), Dim::index("row", rows), Dim::index("column", columns)};
  const Dim position = linearize(at, {batch, rows, columns});
  KernelWriter kernel(group, request.target, "transpose.cuh");
  kernel.define({.name = "compute", .value = output, .indices = at, .position = position});
  kernel.statement(fmt::format("const auto locate = [&](Index entry, Index row, Index column) {{ return {}; }};",
                               kernel.print(group.output_spacing.distance_to(position))));
  kernel.statement(
      fmt::format("transpose_tiles(sweep, out0, {}, {}, compute, locate);", kernel.print(rows), kernel.print(columns)));
  tactics.push_back(generated_tactic("transpose", group,
                                     {{.function = kernel.finish("transpose", launch_bounds(kThreads)),
                                       .blocks_x = batch * ceil_div(rows, kTileRows) * ceil_div(columns, kTileColumns),
                                       .threads = kThreads,
                                       .can_go_back = true}}));
}

}  // namespace

extern const Family kTransposeFamily{
    .name = "transpose",
    .supports = [](const Anchor& anchor) { return anchor.node == nullptr; },
    .propose = propose,
};

}  // namespace camshaft::cuda
