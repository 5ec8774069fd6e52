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

/// Nothing unless `value` gathers a few runs along `axis`.
std::vector<Run> gathered_runs(Value value, int axis) {
  if (value.op() != Op::kGather || value.node().operand_count() != 2 || axis_of(value.node()) != axis) return {};
  const Tensor* const index = constant_of(value.operand(1));
  if (index == nullptr || index->rank() != 1 || index->element_count() < kLeastPositions) return {};
  const Ints positions = to_ints(*index);
  const auto [lowest, highest] = std::ranges::minmax(positions);
  if (lowest < 0 || highest >= kMaxExtent || !provably_le(highest + 1, value.operand(0).dim(axis))) return {};
  const std::vector<Run> runs = runs_of(positions);
  return runs.size() > kMostRuns ? std::vector<Run>() : runs;
}

Value take_run(Value x, int axis, const Run& run) {
  Dims dims = x.dims();
  dims[axis] = run.count;
  return run.step == 0 ? broadcast(slice_axis(x, axis, run.first, 1), dims)
                       : slice_axis(x, axis, run.first, run.count, run.step);
}

Value join_columns(Value x, const std::vector<Run>& runs) {
  Values parts;
  for (const Run& run : runs) parts.push_back(take_run(x, x.rank() - 1, run));
  return concat(parts, -1);
}

Outcome replace_with_runs(Rewriter& rewriter, Value root) {
  const std::vector<Run> columns = gathered_runs(root, root.rank() - 1);
  if (columns.empty()) return Outcome::no_match();
  const Value x = root.operand(0);
  // Rows that were gathered likewise are copied in the same pass.
  const std::vector<Run> rows = x.has_one_use() ? gathered_runs(x, x.rank() - 2) : std::vector<Run>();
  if (rows.empty()) return rewriter.replace(root, join_columns(x, columns));
  Values bands;
  for (const Run& run : rows) bands.push_back(join_columns(take_run(x.operand(0), x.rank() - 2, run), columns));
  return rewriter.replace(root, concat(bands, -2));
}

}  // namespace

Rule gather_as_runs() { return {"gather_as_runs", replace_with_runs}; }

}  // namespace camshaft
