#include <algorithm>

#include "ir/builder.h"
#include "passes/pipeline.h"

namespace camshaft {
namespace {

/// As many as padding by reflection, edge or wrapping makes.
constexpr size_t kMostRuns = 3;
constexpr int64_t kLeastPositions = 16;

struct Run {
  int64_t first;
  int64_t count;
  int64_t step;
};

/// It stops once there are too many.
std::vector<Run> runs_of(const Ints& positions) {
  std::vector<Run> runs;
  for (size_t i = 0; i < positions.size() && runs.size() <= kMostRuns; ++i) {
    const int64_t step = i == 0 ? 0 : positions[i] - positions[i - 1];
    if (i > 0 && std::abs(step) <= 1 && (runs.back().count == 1 || runs.back().step == step)) {
      runs.back() = {runs.back().first, runs.back().count + 1, step};
    } else {
      runs.push_back({positions[i], 1, 1});
    }
  }
  return runs;
}

Outcome replace_with_runs(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kGather || root.node().operand_count() != 2) return Outcome::no_match();
  const Value x = root.operand(0);
  const Tensor* const index = constant_of(root.operand(1));
  if (index == nullptr || index->rank() != 1 || index->element_count() < kLeastPositions ||
      axis_of(root.node()) != x.rank() - 1) {
    return Outcome::no_match();
  }
  const Ints positions = to_ints(*index);
  const auto [lowest, highest] = std::ranges::minmax(positions);
  if (lowest < 0 || highest >= kMaxExtent || !provably_le(highest + 1, x.dim(-1))) return Outcome::no_match();
  const std::vector<Run> runs = runs_of(positions);
  if (runs.size() > kMostRuns) return Outcome::no_match();
  Values parts;
  for (const auto& [first, count, step] : runs) {
    Dims dims = x.dims();
    dims.back() = count;
    parts.push_back(step == 0 ? broadcast(slice_axis(x, -1, first, 1), dims) : slice_axis(x, -1, first, count, step));
  }
  return rewriter.replace(root, concat(parts, -1));
}

}  // namespace

Rule gather_as_runs() { return {"gather_as_runs", replace_with_runs}; }

}  // namespace camshaft
