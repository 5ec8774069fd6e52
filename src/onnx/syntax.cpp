#include "onnx/syntax.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace camshaft {
namespace {

const AttributeSyntax* find_named(const std::vector<AttributeSyntax>& attributes, const std::string& name) {
  const auto found = std::ranges::find(attributes, name, &AttributeSyntax::name);
  return found == attributes.end() ? nullptr : &*found;
}

void fill_in(GraphSyntax& graph, const FunctionSyntax& function, const NodeSyntax& call) {
  for (NodeSyntax& node : graph.nodes) {
    node.name = call.name + "/" + node.name;
    std::vector<AttributeSyntax> filled;
    for (AttributeSyntax& attribute : node.attributes) {
      if (const auto* reference = std::get_if<AttributeReference>(&attribute.value)) {
        const AttributeSyntax* given = find_named(call.attributes, reference->name);
        if (given == nullptr) given = find_named(function.defaults, reference->name);
        if (given == nullptr) continue;
        attribute.value = given->value;
      } else if (auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) {
        auto copy = std::make_shared<GraphSyntax>(**subgraph);
        fill_in(*copy, function, call);
        *subgraph = std::move(copy);
      }
      filled.push_back(std::move(attribute));
    }
    node.attributes = std::move(filled);
  }
}

[[noreturn]] void fail_at(const NodeSyntax& node, std::string cause) {
  throw Error(Diagnostic{.node = node.name,
                         .op_type = node.op_type,
                         .cause = std::move(cause),
                         .remedy = "the model is invalid: mend the tool or script that edited it, or export it again"});
}

struct SameValue {
  bool operator()(const Tensor& a, const Tensor& b) const { return identical(a, b); }
  template <std::equality_comparable T>
  bool operator()(const T& a, const T& b) const {
    return a == b;
  }
  bool operator()(const auto& /*a*/, const auto& /*b*/) const { return false; }
};

bool is_constant(const NodeSyntax& node) {
  return node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1 && node.attributes.size() == 1;
}

/// Scripts that edit or merge models leave these, and ONNX Runtime takes them.
void remove_repeated_constants(std::vector<NodeSyntax>& nodes) {
  std::unordered_map<std::string, AttributeSyntax> firsts;
  std::erase_if(nodes, [&](const NodeSyntax& node) {
    if (!is_constant(node)) return false;
    const auto [first, is_new] = firsts.try_emplace(node.outputs[0], node.attributes[0]);
    return !is_new && std::visit(SameValue(), first->second.value, node.attributes[0].value);
  });
}

using Producers = std::unordered_map<std::string_view, size_t>;

Producers find_producers(const std::vector<NodeSyntax>& nodes) {
  Producers producers;
  producers.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      if (name.empty()) continue;
      if (const auto [first, is_new] = producers.emplace(name, i); !is_new) {
        fail_at(nodes[i],
                fmt::format(R"(its output "{}" is also an output of node "{}")", name, nodes[first->second].name));
      }
    }
  }
  return producers;
}

/// Depth first, with a stack of its own: a graph may be deeper than the call stack.
std::vector<size_t> dependency_order(const std::vector<NodeSyntax>& nodes, const Producers& producers) {
  enum class State : uint8_t { kNew, kOpen, kDone };
  struct Visit {
    size_t node;
    std::vector<const std::string*> unread;
  };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<size_t> order;
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    states[node] = State::kOpen;
    stack.push_back({node, names_used_by(nodes[node])});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::kNew) open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.unread.empty()) {
        states[visit.node] = State::kDone;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const std::string& name = *visit.unread.back();
      visit.unread.pop_back();
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kOpen) {
        fail_at(nodes[visit.node],
                fmt::format("the graph has a cycle: input \"{}\" depends on this node's own output", name));
      }
      if (states[producer->second] == State::kNew) open(producer->second);
    }
  }
  return order;
}

std::vector<std::string> captures_of(const GraphSyntax& graph) {
  std::unordered_set<std::string_view> seen;
  for (const ValueSyntax& input : graph.inputs) seen.insert(input.name);
  for (const NamedTensor& initializer : graph.initializers) seen.insert(initializer.name);
  std::vector<std::string> captures;
  const auto use = [&](const std::string& name) {
    if (seen.insert(name).second) captures.push_back(name);
  };
  for (const NodeSyntax& node : graph.nodes) {
    for (const std::string* name : names_used_by(node)) use(*name);
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueSyntax& output : graph.outputs) use(output.name);
  return captures;
}

}  // namespace

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload) {
  return domain + "::" + name + "::" + overload;
}

const FunctionSyntax* find_function(const Functions& functions, const NodeSyntax& node) {
  if (functions.empty()) return nullptr;
  const auto found = functions.find(function_key(node.domain, node.op_type, node.overload));
  return found == functions.end() ? nullptr : &found->second;
}

GraphSyntax instantiate(const FunctionSyntax& function, const NodeSyntax& call) {
  GraphSyntax body = function.body;
  fill_in(body, function, call);
  return body;
}

std::vector<const std::string*> names_used_by(const NodeSyntax& node) {
  std::vector<const std::string*> names;
  for (const std::string& name : node.inputs) {
    if (!name.empty()) names.push_back(&name);
  }
  for (const AttributeSyntax& attribute : node.attributes) {
    if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) {
      for (const std::string& name : (*subgraph)->captures) names.push_back(&name);
    }
  }
  return names;
}

uint64_t weight_bytes(const GraphSyntax& graph) {
  uint64_t bytes = 0;
  for (const NamedTensor& initializer : graph.initializers) bytes += initializer.tensor.size_bytes();
  for (const NodeSyntax& node : graph.nodes) {
    for (const AttributeSyntax& attribute : node.attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) bytes += tensor->size_bytes();
      if (const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value)) bytes += weight_bytes(**subgraph);
    }
  }
  return bytes;
}

void order_nodes(GraphSyntax& graph) {
  remove_repeated_constants(graph.nodes);
  const std::vector<size_t> order = dependency_order(graph.nodes, find_producers(graph.nodes));
  std::vector<NodeSyntax> ordered;
  ordered.reserve(order.size());
  for (const size_t node : order) ordered.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(ordered);
  graph.captures = captures_of(graph);
}

std::vector<NodeSyntax> remove_unused_nodes(GraphSyntax& graph) {
  std::unordered_set<std::string_view> needed;
  for (const ValueSyntax& output : graph.outputs) needed.insert(output.name);
  std::vector<bool> is_used(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    is_used[i] =
        std::ranges::any_of(graph.nodes[i].outputs, [&](const std::string& name) { return needed.contains(name); });
    if (!is_used[i]) continue;
    for (const std::string* name : names_used_by(graph.nodes[i])) needed.insert(*name);
  }
  std::vector<NodeSyntax> used;
  std::vector<NodeSyntax> unused;
  for (size_t i = 0; i < graph.nodes.size(); ++i) (is_used[i] ? used : unused).push_back(std::move(graph.nodes[i]));
  graph.nodes = std::move(used);
  graph.captures = captures_of(graph);
  return unused;
}

}  // namespace camshaft
