#include "onnx/support.h"

#include "base/limits.h"
#include "onnx/model_limits.h"
#include "onnx/protobuf.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

Problem unknown_operator(const NodeSyntax& node, int opset) {
  const std::string domain = node.domain.empty() ? "ai.onnx" : node.domain;
  if (find_operator(node.domain, node.op_type, kNewestOpset) != nullptr) {
    return {
        .cause = fmt::format("the operator {} does not exist in opset {} of domain {}", node.op_type, opset, domain),
        .remedy = "export the model again with a newer opset"};
  }
  return {
      .cause = fmt::format("the operator {} of domain {} is unknown", node.op_type, domain),
      .remedy = "export it as standard ONNX operators, define it in the model as a function, or load a plugin for it"};
}

}  // namespace

void SupportCheck::refuse(const NodeSyntax& node, int opset, std::string cause, std::string remedy) {
  Refusal& refusal = refusals_[function_key(node.domain, node.op_type, node.overload)];
  if (refusal.count++ > 0) return;
  refusal.diagnostic = {.node = node.name,
                        .op_type = node.op_type,
                        .opset = opset,
                        .cause = std::move(cause),
                        .remedy = std::move(remedy)};
}

bool SupportCheck::admits(const GraphSyntax& graph, const Opsets& opsets, int depth) {
  bool all = true;
  for (const NodeSyntax& node : graph.nodes) all = admits(node, opsets, depth + 1) && all;
  return all;
}

bool SupportCheck::admits_call(const FunctionSyntax& function, const NodeSyntax& call, int depth) {
  const auto [entry, is_new] = verdicts_.try_emplace(&function, Verdict::kOpen);
  if (is_new) {
    entry->second = admits(function.body, function.opsets, depth) ? Verdict::kAdmitted : Verdict::kRefused;
  } else if (entry->second == Verdict::kOpen) {
    refuse(call, 0, fmt::format("the function {} calls itself, which ONNX forbids", function.name),
           "write the recursion as a Loop");
  }
  return entry->second == Verdict::kAdmitted;
}

bool SupportCheck::admits(const NodeSyntax& node, const Opsets& opsets, int depth) {
  const int opset = opset_of(node, opsets);
  if (depth > kMaxNesting) {
    const Diagnostic limit = nested_too_deep().diagnostics().front();
    refuse(node, opset, limit.cause, limit.remedy);
    return false;
  }
  bool all = true;
  for (const AttributeSyntax& attribute : node.attributes) {
    if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value))
      all = admits(**subgraph, opsets, depth) && all;
  }
  if (const FunctionSyntax* function = find_function(functions_, node))
    return admits_call(*function, node, depth) && all;
  if (find_operator(node.domain, node.op_type, opset) != nullptr || has_standard_function(node, opset)) return all;
  Problem problem = unknown_operator(node, opset);
  refuse(node, opset, std::move(problem.cause), std::move(problem.remedy));
  return false;
}

std::vector<Diagnostic> SupportCheck::diagnostics() const {
  std::vector<Diagnostic> diagnostics;
  for (const auto& [key, refusal] : refusals_) {
    Diagnostic& diagnostic = diagnostics.emplace_back(refusal.diagnostic);
    if (refusal.count > 1) diagnostic.details.push_back(fmt::format("{} nodes use it", refusal.count));
  }
  return diagnostics;
}

}  // namespace camshaft
