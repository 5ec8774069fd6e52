#pragma once

#include <camshaft/error.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "ir/model.h"
#include "onnx/contents.h"
#include "onnx/onnx_value.h"
#include "onnx/syntax.h"

namespace camshaft {

/// Thrown by a node that cannot be imported until more is known of one of its inputs. The main graph defers the node,
/// or the one that holds it. The diagnostics are for when no deferral can help.
class Undecided : public Error {
 public:
  struct Request {
    const NodeSyntax* node = nullptr;
    int input = 0;
    Deferred::Need need = Deferred::Need::kValue;
    bool follows_from_shapes = false;
  };
  Undecided(const Request& request, std::vector<Diagnostic> diagnostics)
      : Error(std::move(diagnostics)), request_(request) {}
  const Request& request() const { return request_; }

 private:
  Request request_;
};

/// A graph under construction: the main one, a branch or a loop's body.
class Region {
 public:
  explicit Region(Region* outer = nullptr);

  Graph& graph() const { return *graph_; }
  Contents& contents() { return contents_; }

  /// A value of this graph or one around it, as a value of this graph. Parameters are added as they are needed.
  Value adopt(Value value);
  OnnxValue adopt(OnnxValue value);
  /// The values of the graph around this one that adopt() has made parameters for, in their order.
  const Values& captures() const { return captures_; }
  /// Whether the graph around this one can express `dim`, given that this graph binds `own_symbols` on entry.
  bool is_visible_outside(const Dim& dim, const Dims& own_symbols = {}) const;

  /// The ONNX node that is being imported, which the regions made for it inherit.
  void set_origin(OriginRef origin);
  const OriginRef& origin() const { return origin_; }

  std::unique_ptr<Graph> finish(Values results);

  /// What the limits on a model's size count, over the main graph and all regions in it.
  struct Tally {
    int64_t nodes = 0;
    int open_nodes = 0;
  };
  Tally& tally() { return outer_ != nullptr ? outer_->tally() : tally_; }

 private:
  Value capture(Value outer_value);

  Region* outer_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Contents contents_;
  OriginRef origin_;
  std::optional<Graph::OriginScope> origin_scope_;
  Values captures_;
  ValueMap<Value> adopted_;
  Tally tally_;
};

/// The names of one ONNX graph, whose nodes it imports into a region. An inlined graph shares its caller's region.
class Scope {
 public:
  Scope(Region& region, const Opsets& opsets, const Functions& functions)
      : region_(region), opsets_(opsets), functions_(functions) {}
  /// For a subgraph, which sees the names of `outer`.
  Scope(Region& region, Scope& outer)
      : region_(region), opsets_(outer.opsets_), functions_(outer.functions_), outer_(&outer) {}

  Region& region() const { return region_; }
  Graph& graph() const { return region_.graph(); }
  Contents& contents() const { return region_.contents(); }

  void define(const std::string& name, OnnxValue value) { values_[name] = std::move(value); }
  /// Null if this scope itself does not define `name`.
  const OnnxValue* find(const std::string& name) const;
  /// As a value of this scope's region. Fails if nothing defines `name`.
  OnnxValue lookup(const std::string& name);

  void import_node(const NodeSyntax& node);
  /// Imports a whole subgraph or function body. Inputs beyond the arguments are omitted ones.
  OnnxValues import_graph(const GraphSyntax& graph, std::span<const OnnxValue> arguments);

 private:
  OnnxValues lower(const NodeSyntax& node, int opset, const OnnxValues& inputs);
  OnnxValues inline_call(const FunctionSyntax& function, const NodeSyntax& call, const OnnxValues& inputs);
  void define_outputs(const NodeSyntax& node, OnnxValues outputs);

  Region& region_;
  const Opsets& opsets_;
  const Functions& functions_;
  Scope* outer_ = nullptr;
  std::unordered_map<std::string, OnnxValue> values_;
};

/// The version under which `node` is read. A domain that the model forgot to import counts as version 1.
int opset_of(const NodeSyntax& node, const Opsets& opsets);
/// As a file would declare it. Extents that are not numbers are left unnamed.
TypeSyntax type_syntax_of(const OnnxValue& value);
Problem invalid_model(std::string cause);
Problem undefined_name(const std::string& name);

}  // namespace camshaft
