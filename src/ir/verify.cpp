#include "ir/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ir/verify_node.h"

namespace camshaft {
namespace {

using SymbolSet = std::unordered_set<Dim, DimHash>;

/// The symbols in the node's own types and attributes, without those of its regions.
Dims own_symbols(const Node& node) {
  Dims symbols;
  for (const Type& type : node.result_types()) {
    for (const Dim& dim : type.dims) collect_symbols(dim, symbols);
  }
  for (const auto& [name, value] : node.attributes()) {
    const Dims* dims = std::get_if<Dims>(&value);
    if (dims == nullptr) continue;
    for (const Dim& dim : *dims) collect_symbols(dim, symbols);
  }
  return symbols;
}

void require_bound(const Dims& symbols, const SymbolSet& bound) {
  for (const Dim& symbol : symbols) {
    if (!bound.contains(symbol)) throw Error(fmt::format("nothing binds the symbol {}", symbol));
  }
}

[[noreturn]] void fail_at(const Node& node, const Error& error) {
  Diagnostic diagnostic = error.diagnostics().front();
  diagnostic.cause = fmt::format("a {} node is malformed: {}", name_of(node.op()), diagnostic.cause);
  for (const Value operand : node.operands()) diagnostic.details.push_back("operand: " + to_string(operand.type()));
  for (const Type& type : node.result_types()) diagnostic.details.push_back("result: " + to_string(type));
  if (const OriginRef origin = node.origin()) {
    diagnostic.node = origin->name;
    diagnostic.op_type = origin->op_type;
    diagnostic.opset = origin->opset;
  }
  diagnostic.remedy = "build the engine again from its model; if that fails too, this is a fault in Camshaft";
  throw Error(std::move(diagnostic));
}

class GraphVerifier {
 public:
  GraphVerifier(const Graph& graph, SymbolSet& bound, bool may_run)
      : graph_(graph), bound_(bound), may_run_(may_run && !always_fails(graph)) {}

  void run() {
    for (const Value parameter : graph_.parameters()) {
      for (const Dim& dim : parameter.dims()) {
        if (dim.is_symbol() && graph_.definer_of(dim) == nullptr) bind(dim);
      }
    }
    for (const Node* node : graph_.ordered_nodes()) visit(*node);
    for (const Guard& guard : graph_.guards()) {
      Dims symbols;
      collect_symbols(guard.condition, symbols);
      require_bound(symbols, bound_);
    }
    for (const Dim& symbol : bound_here_) bound_.erase(symbol);
  }

 private:
  bool bind(const Dim& symbol) {
    const bool is_new = bound_.insert(symbol).second;
    if (is_new) bound_here_.push_back(symbol);
    return is_new;
  }

  void visit(const Node& node) {
    for (const auto& region : node.regions()) GraphVerifier(*region, bound_, may_run_).run();
    try {
      verify_node(node, /*check_extents=*/may_run_);
      for (const Dim& symbol : node.defined_symbols()) {
        if (!bind(symbol)) throw Error(fmt::format("it defines {}, which is already bound", symbol));
      }
      require_bound(own_symbols(node), bound_);
    } catch (const Error& error) {
      fail_at(node, error);
    }
  }

  const Graph& graph_;
  SymbolSet& bound_;
  Dims bound_here_;
  bool may_run_;
};

}  // namespace

bool always_fails(const Graph& graph) {
  const Bindings none;
  return std::ranges::any_of(graph.guards(), [&](const Guard& guard) {
    return none.can_evaluate(guard.condition) && none.evaluate(guard.condition) == 0;
  });
}

void verify_graph(const Graph& graph) {
  SymbolSet bound;
  GraphVerifier(graph, bound, /*may_run=*/true).run();
}

}  // namespace camshaft
