#include "plan/step_report.h"

#include <algorithm>

#include "base/text.h"

namespace camshaft {
namespace {

std::string_view operation_of(const Node& node) {
  if (node.op() == Op::kMap) return info_of(function_of(node)).name;
  if (node.op() == Op::kCall) return node.attributes().text("callee");
  return name_of(node.op());
}

/// Leaves out the nodes that do nothing inside a kernel, unless there are no others.
std::string operation_of(const KernelGroup& group) {
  std::vector<std::string_view> names;
  for (const Node* node : group.nodes) {
    const bool is_free = node->op() == Op::kReshape || node->op() == Op::kBroadcast || node->op() == Op::kConstant;
    if (!is_free) names.push_back(operation_of(*node));
  }
  if (names.empty() && !group.nodes.empty()) names.push_back(operation_of(*group.nodes.back()));
  return join(names, " + ");
}

double count_of(Value value, const Bindings& bindings) {
  double count = 1;
  for (const Dim& dim : value.dims()) count *= static_cast<double>(bindings.evaluate(dim));
  return count;
}

/// A gather or slice reads no more of a table than it gives.
double count_read(Value input, const KernelGroup& group, const Bindings& bindings) {
  const double whole = count_of(input, bindings);
  double picked = 0;
  for (const Node* node : group.nodes) {
    if (std::ranges::find(node->operands(), input) == node->operands().end()) continue;
    const bool picks = (node->op() == Op::kGather || node->op() == Op::kSlice) && node->operand(0) == input;
    picked += picks ? count_of(node->result(), bindings) : whole;
  }
  return std::min(whole, picked);
}

}  // namespace

StepInfo describe_step(const PlannedStep& step) {
  StepInfo info{step.kind, step.depth, operation_of(*step.group), {}, origins_of(*step.group)};
  for (const Value output : step.group->outputs) info.results.push_back(output.type());
  return info;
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
    case Op::kMatmul: return 2 * count_of(node.result(), bindings) * extent(0, -1);
    case Op::kConv: {
      const Value swept = node.attributes().flag("transposed") ? node.operand(0) : node.result();
      return 2 * count_of(swept, bindings) * count_of(node.operand(1), bindings) / std::max(extent(1, 0), 1.0);
    }
    case Op::kAttention:
      return 2 * (count_of(node.operand(0), bindings) + count_of(node.result(), bindings)) * extent(1, 1);
    default: return 0;
  }
}

}  // namespace camshaft
