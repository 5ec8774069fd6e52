#include "plan/step_report.h"

#include <algorithm>
#include <set>

#include "base/dtypes.h"
#include "base/text.h"
#include "passes/absorb_quantization.h"

namespace camshaft {
namespace {

std::string_view operation_of(const Node& node) {
  if (node.op() == Op::kMap) return info_of(function_of(node)).name;
  if (node.op() == Op::kCall) return node.attributes().text("callee");
  return name_of(node.op());
}

/// The group without the nodes that do nothing inside a kernel, unless it has no others. Kernels share those nodes, so
/// their origins would credit one layer with another's work.
KernelGroup working_part(const KernelGroup& group) {
  KernelGroup part{.nodes = group.nodes};
  std::erase_if(part.nodes,
                [](const Node* node) { return node->op() == Op::kReshape || node->op() == Op::kBroadcast; });
  if (part.nodes.empty() && !group.nodes.empty()) part.nodes = {group.nodes.back()};
  return part;
}

double count_of(const Dims& dims, const Bindings& bindings) {
  double count = 1;
  for (const Dim& dim : dims) count *= static_cast<double>(bindings.evaluate(dim));
  return count;
}

double count_of(Value value, const Bindings& bindings) { return count_of(value.dims(), bindings); }

/// A gather or slice reads no more of a table than it gives, and a convolution no more of an image than its windows.
double count_picked(Value input, const Node& node, const Bindings& bindings) {
  const bool is_first = node.operand(0) == input;
  if (is_first && (node.op() == Op::kGather || node.op() == Op::kSlice)) return count_of(node.result(), bindings);
  if (!is_first || !is_convolution(node.op()) || node.attributes().flag("transposed")) return count_of(input, bindings);
  Dims windows = node.result().dims();
  windows.back() = input.dim(-1);
  for (const int64_t taps : window_of(node).size) windows.emplace_back(taps);
  return count_of(windows, bindings);
}

double count_read(Value input, const KernelGroup& group, const Bindings& bindings) {
  double picked = 0;
  for (const Node* node : group.nodes) {
    if (std::ranges::find(node->operands(), input) != node->operands().end())
      picked += count_picked(input, *node, bindings);
  }
  return std::min(count_of(input, bindings), picked);
}

std::optional<DType> precision_of(const KernelGroup& group) {
  const Op op = group.anchor != nullptr ? group.anchor->op() : Op::kMap;
  if (is_matrix_product(op) || is_convolution(op) || is_attention(op) || op == Op::kRoutedMatmul)
    return group.anchor->operand(0).dtype();
  return group.outputs.empty() ? std::nullopt : std::optional(group.outputs.front().dtype());
}

StepInfo describe_step(const PlannedStep& step, std::vector<int> reads) {
  const KernelGroup& group = *step.group;
  const KernelGroup part = working_part(group);
  StepInfo info{.kind = step.kind,
                .depth = step.depth,
                .operation = join(part.nodes, " + ", [](const Node* node) { return operation_of(*node); }),
                .origins = origins_of(part),
                .precision = precision_of(group),
                .reads = std::move(reads)};
  if (group.anchor != nullptr && group.anchor->attributes().find(kUnabsorbed) != nullptr) {
    info.operation += fmt::format(", in floats because {}", group.anchor->attributes().text(kUnabsorbed));
  }
  for (const Value output : group.outputs) info.results.push_back(output.type());
  return info;
}

}  // namespace

std::vector<StepInfo> describe_steps(const Plan& plan, const std::vector<bool>& shown) {
  std::vector<StepInfo> steps;
  ValueMap<std::vector<int>> makers;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const KernelGroup& group = *plan.steps[index].group;
    std::set<int> reads;
    for (const Value input : group.inputs) reads.insert(makers[input].begin(), makers[input].end());
    std::vector<int> sources(reads.begin(), reads.end());
    if (shown[index]) {
      steps.push_back(describe_step(plan.steps[index], std::move(sources)));
      sources = {static_cast<int>(steps.size()) - 1};
    }
    for (const Value output : group.outputs) makers[output] = sources;
    if (group.anchor == nullptr) continue;
    for (const auto& region : group.anchor->regions()) {
      for (const Value parameter : region->parameters()) makers[parameter] = sources;
    }
  }
  return steps;
}

double bytes_moved(const KernelGroup& group, const Bindings& bindings) {
  double bytes = 0;
  for (const Value input : group.inputs) {
    bytes += count_read(input, group, bindings) * static_cast<double>(size_of(input.dtype()));
  }
  for (const Value output : group.outputs) {
    bytes += count_of(output, bindings) * static_cast<double>(size_of(output.dtype()));
  }
  return bytes;
}

double flops_of(const KernelGroup& group, const Bindings& bindings) {
  if (group.anchor == nullptr) return 0;
  const Node& node = *group.anchor;
  const auto extent = [&](int operand, int axis) {
    return static_cast<double>(bindings.evaluate(node.operand(operand).dim(axis)));
  };
  switch (node.op()) {
    case Op::kMatmul:
    case Op::kBlockMatmul:
    case Op::kRoutedMatmul:
    case Op::kNormedMatmul:
    case Op::kIntegerMatmul: return 2 * count_of(node.result(), bindings) * extent(0, -1);
    case Op::kConv:
    case Op::kPlanarConv:
    case Op::kIntegerConv: {
      const Value swept = node.attributes().flag("transposed") ? node.operand(0) : node.result();
      return 2 * count_of(swept, bindings) * count_of(node.operand(1), bindings) / std::max(extent(1, 0), 1.0);
    }
    case Op::kAttention:
    case Op::kCappedAttention:
      return 2 * (count_of(node.operand(0), bindings) + count_of(node.result(), bindings)) * extent(1, 1);
    case Op::kReduce:
      // A small matmul may have become a sum of products.
      return combiner_of(node) == Combiner::kSum && node.operand(0).is_map(ScalarFunction::kMul) &&
                     std::ranges::any_of(node.operand(0).node().operands(),
                                         [](Value x) { return x.op() == Op::kBroadcast; })
                 ? 2 * count_of(node.operand(0), bindings)
                 : 0;
    default: return 0;
  }
}

double floor_milliseconds(const StepInfo& step, double bytes, double flops, const PeakRates& rates, bool allow_tf32) {
  if (!step.precision) return 0;
  constexpr double kTf32ProductsForFp32 = 3;
  const double float32_rate = std::max(rates.float32_flops, rates.tf32_flops / (allow_tf32 ? 1 : kTf32ProductsForFp32));
  const double rate = is_half(*step.precision)            ? rates.half_flops
                      : step.precision == DType::kFloat32 ? float32_rate
                                                          : 0;
  return 1000 * std::max(bytes / rates.bytes, rate > 0 ? flops / rate : 0);
}

}  // namespace camshaft
