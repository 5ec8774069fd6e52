#include "engine/planner.h"

#include <fmt/format.h>

#include "ir/clone.h"
#include "ir/verify.h"
#include "passes/pipeline.h"
#include "passes/settle_extents.h"
#include "reference/folding_allowance.h"

namespace camshaft {
namespace {

constexpr int kMaxEffort = 3;

DType storage_type(Precision precision) {
  switch (precision) {
    case Precision::kInt8:
    case Precision::kFp8:
    case Precision::kFp16: return DType::kFloat16;
    case Precision::kBf16: return DType::kBFloat16;
    default: return DType::kFloat32;
  }
}

uint64_t constant_bytes(Graph& graph) {
  uint64_t bytes = 0;
  for_each_graph(graph, [&](const Graph& each) {
    for (const Node* node : each.all_nodes()) {
      if (node->op() == Op::kConstant) bytes += node->attributes().tensor("value").size_bytes();
    }
  });
  return bytes;
}

}  // namespace

void check_options(const BuildOptions& options) {
  if (options.effort < 0 || options.effort > kMaxEffort) {
    throw Error(fmt::format("the tuning effort is {}", options.effort), fmt::format("give 0 to {}", kMaxEffort));
  }
  if (!(options.tuning_limit_seconds >= 0)) {
    throw Error(fmt::format("the tuning limit is {} seconds", options.tuning_limit_seconds), "give 0 or more");
  }
}

void optimize_model(Model& model, Precision precision, std::span<const std::string> keep_fp32, WeightFormat weights) {
  const FoldingAllowance allowance(constant_bytes(*model.graph));
  if (auto settled = with_settled_extents(*model.graph)) model.graph = std::move(settled);
  optimize(*model.graph, {.storage = storage_type(precision), .keep_fp32 = keep_fp32, .weights = weights});
}

Planner::Planner(std::shared_ptr<Backend> backend, BuildOptions options, Plans plans)
    : backend_(std::move(backend)), options_(std::move(options)), plans_(std::move(plans), DiskCache::of_user()) {}

std::shared_ptr<const Program> Planner::plan(const Graph& graph, const ProgressCallback& progress) {
  if (progress) progress("planning", 0, 0);
  const PlanOptions options{.allow_tf32 = options_.precision == Precision::kTf32,
                            .effort = options_.effort,
                            .tuning_limit_seconds = allows_timing_ ? options_.tuning_limit_seconds : 0,
                            .cache = &plans_,
                            .progress = progress};
  return std::make_shared<const Program>(graph, backend_, options);
}

std::shared_ptr<const Program> Planner::plan_specialized(const Graph& graph, const Bindings& bindings,
                                                         const ProgressCallback& progress) {
  const std::unique_ptr<Graph> specialized = clone_graph(graph, [&](const Dim& dim) { return bindings.apply_to(dim); });
  verify_graph(*specialized);  // Sizes that a loaded graph left undecided are numbers now, and folding relies on them.
  {
    const FoldingAllowance allowance(constant_bytes(*specialized));
    simplify(*specialized);
  }
  return plan(*specialized, progress);
}

}  // namespace camshaft
