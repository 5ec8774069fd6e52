#include "onnx/support.h"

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

void SupportCheck::refuse(const NodeSyntax& node, int opset) {
  Refusal& refusal = refusals_[function_key(node.domain, node.op_type, node.overload)];
  if (refusal.count++ > 0) return;
  const Origin origin{.name = node.name, .op_type = node.op_type, .opset = opset};
  refusal.diagnostic = diagnose(std::make_shared<Origin>(origin), unknown_operator(node, opset));
}

bool SupportCheck::admits(const GraphSyntax& graph, const Opsets& opsets) {
  bool all = true;
  for (const NodeSyntax& node : graph.nodes) all = admits(node, opsets) && all;
  return all;
}

bool SupportCheck::admits(const FunctionSyntax& function) {
  const auto [verdict, is_new] = verdicts_.try_emplace(&function);
  if (is_new) verdict->second = admits(function.body, function.opsets);
  return verdict->second;
}

bool SupportCheck::admits(const NodeSyntax& node, const Opsets& opsets) {
  const int opset = opset_of(node, opsets);
  bool all = true;
  for (const AttributeSyntax& attribute : node.attributes) {
    if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) all = admits(**subgraph, opsets) && all;
  }
  if (const FunctionSyntax* function = find_function(functions_, node)) return admits(*function) && all;
  if (find_operator(node.domain, node.op_type, opset) != nullptr || has_standard_function(node, opset)) return all;
  refuse(node, opset);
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
