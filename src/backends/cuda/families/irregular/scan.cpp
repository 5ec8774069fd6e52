// Prefix and nonzero, which is a running count of its mask.
#include "backends/cuda/families/irregular/irregular.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWarpSize = 32;
/// A line is not worth cutting into chunks shorter than this for each thread.
constexpr int kLeastItemsOfThread = 32;
/// Each thread of a team adds up the totals of at most this many chunks before its own.
constexpr int kMostTotalsOfThread = 64;

struct Scan {
  std::string_view name;
  int axis = 0;
  Combiner combiner = Combiner::kSum;
  std::string_view total_type;
  int64_t total_bytes = 0;
  /// The body of a lambda of (Index position, element, total).
  std::string emit;
  /// Follows the scan, in every thread.
  std::string closing;
};

/// A warp reads along its line. Lone threads read side by side, which suits lines that lie side by side or are short.
int lanes_for(const Lines& lines) {
  return typical_value(lines.stride) >= 8 || typical_value(lines.length) <= 8 ? 1 : kWarpSize;
}

/// Enough to fill the GPU, and one if the lines already do.
Dim chunks_for(const Lines& lines, int lanes, const Target& target) {
  const Dim to_fill = Dim(int64_t{target.multiprocessors} * 1024 / lanes) / max(lines.count, 1);
  const Dim worthwhile = lines.length / (kLeastItemsOfThread * lanes);
  return clamp(min(to_fill, worthwhile), 1, kMostTotalsOfThread * std::max(lanes, 4));
}

std::unique_ptr<Tactic> scan_tactic(const KernelGroup& group, const Target& target, const Scan& scan) {
  const Value x = group.anchor->operand(0);
  const Lines lines(x, scan.axis);
  const int lanes = lanes_for(lines);
  const Dim chunks = chunks_for(lines, lanes, target);
  const auto grid = [&](std::string_view call, const Dim& teams) {
    KernelWriter kernel(group, target, "scan.cuh");
    define_flat_reader(kernel, "read", x);
    kernel.statement(fmt::format("const auto lines = {};", lines.print(kernel)));
    kernel.statement(fmt::format("const ChunkedScan<{}, {}<{}>> scan(lines, {}, workspace);", lanes,
                                 folding_reducer(scan.combiner), scan.total_type, kernel.print(chunks)));
    kernel.statement(call);
    return Grid{.function = kernel.finish(scan.name, launch_bounds(kThreads)),
                .blocks_x = ceil_div(teams, kThreads / lanes),
                .threads = kThreads};
  };

  const Dim totals = lines.count * (chunks - 1);
  std::vector<Grid> grids;
  if (totals != 0) grids.push_back(grid("scan.total_chunks(read);", totals));
  grids.push_back(grid(fmt::format("scan.scan_chunks(read, [&](Index position, auto element, auto total) {{ {} }});{}",
                                   scan.emit, scan.closing),
                       lines.count * chunks));
  return generated_tactic(std::string(scan.name), group, std::move(grids), totals * scan.total_bytes);
}

}  // namespace

std::unique_ptr<Tactic> prefix_tactic(const KernelGroup& group, const Target& target) {
  const Node& node = *group.anchor;
  const DType dtype = node.result().dtype();
  return scan_tactic(group, target,
                     {.name = "prefix",
                      .axis = axis_of(node),
                      .combiner = combiner_of(node),
                      .total_type = register_type_name(dtype),
                      .total_bytes = static_cast<int64_t>(size_of(compute_type(dtype))),
                      .emit = fmt::format("out0[position] = narrow<{}>(total);", storage_type_name(dtype))});
}

std::unique_ptr<Tactic> nonzero_tactic(const KernelGroup& group, const Target& target) {
  return scan_tactic(
      group, target,
      {.name = "nonzero",
       .total_type = "Index",
       .total_bytes = index_bytes(target),
       .emit = "if (element) out0[total - 1] = position; if (position == lines.length - 1) *out1 = total;",
       .closing = " if (lines.length == 0) *out1 = 0;"});
}

}  // namespace camshaft::cuda
