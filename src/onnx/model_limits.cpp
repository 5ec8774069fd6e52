#include "onnx/model_limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/limits.h"

namespace camshaft {
namespace {

struct InlinedSize {
  int64_t nodes = 0;
  int nesting = 0;
};

class SizeCheck {
 public:
  explicit SizeCheck(const Functions& functions) : functions_(functions) {}

  /// `depth` graphs and calls lie around `graph`.
  InlinedSize measure(const GraphSyntax& graph, int depth) {
    if (depth > kMaxNesting) throw nested_too_deep();
    InlinedSize size{.nodes = std::ssize(graph.nodes)};
    const auto add = [&](const InlinedSize& inner) {
      size.nodes += inner.nodes;
      size.nesting = std::max(size.nesting, inner.nesting + 1);
    };
    for (const NodeSyntax& node : graph.nodes) {
      for (const AttributeSyntax& attribute : node.attributes) {
        if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) add(measure(**subgraph, depth + 1));
      }
      if (const FunctionSyntax* function = find_function(functions_, node))
        add(measure_call(*function, node, depth + 1));
    }
    if (size.nodes > kMaxOnnxNodes) throw too_many_nodes();
    if (depth + size.nesting > kMaxNesting) throw nested_too_deep();
    return size;
  }

 private:
  InlinedSize measure_call(const FunctionSyntax& function, const NodeSyntax& call, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    std::optional<InlinedSize>& size = entry->second;
    if (is_new) size = measure(function.body, depth);
    if (size) return *size;
    throw Error(Diagnostic{.node = call.name,
                           .op_type = call.op_type,
                           .cause = fmt::format("the function {} calls itself, which ONNX forbids", function.name),
                           .remedy = "write the recursion as a Loop"});
  }

  const Functions& functions_;
  std::unordered_map<const FunctionSyntax*, std::optional<InlinedSize>> sizes_;  ///< Empty while it is measured.
};

}  // namespace

Error too_many_nodes() {
  return Error(fmt::format("the model has over {} nodes, the limit, once its functions and short loops are expanded",
                           kMaxOnnxNodes),
               "write the repeated part as one Loop, or split the model");
}

Error nested_too_deep() {
  return Error(fmt::format("functions and subgraphs are nested over {} deep, the limit", kMaxNesting),
               "inline the functions with onnx.inliner, or flatten the nested If and Loop nodes");
}

void check_rank(std::string_view name, size_t rank) {
  if (rank > kMaxRank) fail_on_rank(fmt::format("\"{}\"", name), rank);
}

void check_inlined_size(const ModelSyntax& model) { SizeCheck(model.functions).measure(model.graph, 0); }

}  // namespace camshaft
