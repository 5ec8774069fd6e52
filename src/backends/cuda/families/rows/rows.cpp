// Softmax and normalize: a few threads hold a row in registers while they work out its statistics.
#include <algorithm>
#include <bit>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kMostThreads = 512;

struct Rows {
  explicit Rows(const KernelGroup& group) {
    const Value x = group.anchor->operand(0);
    count = product(std::span(x.dims()).first(axis_of(*group.anchor)));
    length = product(std::span(x.dims()).subspan(axis_of(*group.anchor)));
    width = pack_width(length, std::max(full_width(x.dtype()), full_width(group.outputs.front().dtype())));
    packs = length / width;
  }
  Dim count;
  Dim length;
  int width;
  Dim packs;
};

/// The fewest threads, in a number that the kernel allows, that are at least `wanted`.
int64_t round_threads(int64_t wanted) {
  return wanted <= 32 ? static_cast<int64_t>(std::bit_ceil<uint64_t>(wanted)) : (wanted + 31) / 32 * 32;
}

std::unique_ptr<Tactic> row_tactic(const KernelGroup& group, const Target& target, const Rows& rows, int threads,
                                   int64_t held_packs) {
  const Node& node = *group.anchor;
  const int block_rows = std::max(128 / threads, 1);
  const Dim row = Dim::index("row", rows.count);
  const Dim pack = Dim::index("pack", rows.packs);
  const Lanes lanes(rows.width);
  const Dim position = row * rows.length + pack * rows.width + lanes.index;

  KernelWriter kernel(group, target, "rows.cuh");
  kernel.declare(
      fmt::format("struct Config {{ static constexpr int kThreads = {}, kRows = {}, kWidth = {}, kPacks = {}; }};",
                  threads, block_rows, rows.width, held_packs));
  kernel.define(
      {.name = "read", .value = node.operand(0), .indices = {row, pack}, .lanes = lanes, .position = position});
  kernel.define_epilogue({row, pack}, lanes, position);
  kernel.statement(fmt::format("const auto row = load_row<Config>(sweep, {}, {}, kFetchIsConstant, read, fetch);",
                               kernel.print(rows.count), kernel.print(rows.packs)));
  const Attributes& attributes = node.attributes();
  kernel.statement(node.op() == Op::kSoftmax
                       ? fmt::format("softmax<{}>(row, finish);", attributes.flag("logarithmic"))
                       : fmt::format("normalize<{}>(row, {}, {:#.17g}, finish);", attributes.flag("centered"),
                                     kernel.print(rows.length), attributes.real("epsilon")));
  return generated_tactic(fmt::format("rows {}x{}x{}", threads, held_packs, rows.width), group,
                          {{.function = kernel.finish(name_of(node.op()), launch_bounds(threads * block_rows)),
                            .blocks_x = ceil_div(rows.count, block_rows),
                            .threads = threads * block_rows,
                            .can_go_back = true}});
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const Rows rows(group);
  const int64_t packs = typical_value(rows.packs);
  if (rows.packs.is_constant()) {
    // Few rows want the most threads, for latency. Many want the fewest shuffles and barriers.
    const bool fills_gpu = typical_value(rows.count * packs) >= int64_t{target.multiprocessors} * 1024;
    for (const int64_t wanted : fills_gpu ? Ints{3, 2, 1, 6} : Ints{1, 3, 6}) {
      const int64_t threads = round_threads((packs + wanted - 1) / wanted);
      if (threads <= kMostThreads)
        add_unique(tactics,
                   row_tactic(group, target, rows, static_cast<int>(threads), (packs + threads - 1) / threads));
    }
  }
  if (tactics.empty())
    tactics.push_back(row_tactic(group, target, rows,
                                 static_cast<int>(std::min<int64_t>(round_threads((packs + 3) / 4), kMostThreads)), 0));
}

bool has_short_rows(const Anchor& anchor) {
  // Longer rows are better shared among blocks, as reductions are.
  constexpr int64_t kLongestRow = 1 << 16;
  const auto row = std::span(anchor.node->operand(0).dims()).subspan(axis_of(*anchor.node));
  if (anchor.is(Op::kSoftmax) && product(row.subspan(1)) != 1) return false;
  return product(row).constant().value_or(0) <= kLongestRow;
}

}  // namespace

extern const Family kRowsFamily{
    .name = "rows",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kSoftmax) || anchor.is(Op::kNormalize); },
    .claims = has_short_rows,
    .propose = propose,
    .computes_operand = computes_any_operand,
    .takes_epilogue = true,
    .takes_second_output = true,
};

}  // namespace camshaft::cuda
