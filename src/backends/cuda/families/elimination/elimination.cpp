// Determinants and inverses of matrices that fit in shared memory.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/inverse.h"

namespace camshaft::cuda {
namespace {

int64_t shared_bytes(int64_t size, bool inverts) {
  return size * ((inverts ? 2 * size : size) | 1) * int64_t{sizeof(double)};
}

bool fits(const Dim& size, bool inverts, const Target& target) {
  const int64_t count = size.constant().value_or(0);
  return count > 0 && count < target.max_shared_bytes && shared_bytes(count, inverts) <= target.max_shared_bytes;
}

void propose(const Request& request, Tactics& tactics) {
  constexpr int64_t kThreadsForARow = 8;
  constexpr int64_t kMostThreads = 512;
  const Node& node = *request.group.anchor;
  const Value matrices = node.operand(0);
  const int64_t size = matrices.dim(1).value();
  const bool inverts = node.op() == Op::kInverse;
  const auto threads = static_cast<int>(std::min(round_up(size * kThreadsForARow, 32), kMostThreads));

  KernelWriter kernel(request.group, request.target, "elimination.cuh");
  const Dims at{Dim::index("matrix", matrices.dim(0)), Dim::index("row", size), Dim::index("column", size)};
  kernel.define({.name = "read", .value = matrices, .indices = at, .coordinates = at});
  const Dim position = Dim::index("position", node.result().element_count());
  kernel.define_epilogue({position}, Lanes(), position);
  kernel.statement(fmt::format("elimination::{}<{}>(read, fetch, finish);", name_of(node.op()), size));
  tactics.push_back(generated_tactic("elimination", request.group,
                                     {{.function = kernel.finish("elimination", launch_bounds(threads)),
                                       .blocks_x = matrices.dim(0),
                                       .threads = threads,
                                       .shared_bytes = static_cast<int>(shared_bytes(size, inverts))}}));
}

Outcome keep_determinant_on_device(Rewriter& rewriter, Value root, const Target& target) {
  if (!calls_determinant(root)) return Outcome::no_match();
  if (!fits(root.operand(0).dim(-1), false, target))
    return Outcome::declined("the matrices do not fit in shared memory");
  return rewriter.replace(root, determinant_primitive(root));
}

}  // namespace

extern const Family kEliminationFamily{
    .name = "elimination",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kInverse) || anchor.is(Op::kDeterminant); },
    .claims =
        [](const Anchor& anchor) {
          return fits(anchor.node->operand(0).dim(1), anchor.is(Op::kInverse), anchor.target);
        },
    .propose = propose,
    .computes_operand = computes_any_operand,
    .takes_epilogue = true,
    .composite_rewrites =
        [](const Target& target) {
          return Rules{{"keep_determinant_on_device", [&target](Rewriter& rewriter, Value root) {
                          return keep_determinant_on_device(rewriter, root, target);
                        }}};
        },
};

}  // namespace camshaft::cuda
