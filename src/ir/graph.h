#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/attributes.h"
#include "ir/origin.h"
#include "ir/primitives.h"
#include "ir/type.h"

namespace camshaft {

class Graph;
class Node;

struct Use {
  Node* user;
  int operand;
};

/// One result of a node, or null.
class Value {
 public:
  Value() = default;
  Value(Node* node, int index) : node_(node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

  Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;
  Op op() const;
  bool is_map(ScalarFunction function) const;
  /// An operand of the node that makes this value.
  Value operand(int position) const;

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  /// A negative axis counts from the end.
  const Dim& dim(int axis) const;
  int rank() const { return type().rank(); }
  Dim element_count() const { return type().element_count(); }

  /// In no particular order. Being a result of the graph is a use, by its kReturn node.
  const std::vector<Use>& uses() const;
  bool has_one_use() const { return uses().size() == 1; }

 private:
  Node* node_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

struct ValueHash {
  size_t operator()(const Value& value) const { return std::hash<const void*>()(&value.node()) + value.index(); }
};
template <class T>
using ValueMap = std::unordered_map<Value, T, ValueHash>;
using Regions = std::vector<std::unique_ptr<Graph>>;

class Node {
 public:
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Op op() const { return op_; }
  Graph& graph() const { return *graph_; }
  /// Unique in its graph and never reused. Later nodes have larger ones.
  int id() const { return id_; }
  bool is_erased() const { return erased_; }

  const Values& operands() const { return operands_; }
  Value operand(int position) const;
  int operand_count() const { return static_cast<int>(operands_.size()); }
  const Attributes& attributes() const { return attributes_; }
  const Regions& regions() const { return regions_; }

  int result_count() const { return static_cast<int>(result_types_.size()); }
  const Types& result_types() const { return result_types_; }
  Value result(int index = 0) const;
  Values results() const;
  /// The symbols that running this node binds.
  std::span<const Dim> defined_symbols() const;

  /// The ONNX nodes that it stands for. The first is the one that errors name.
  const Origins& origins() const { return origins_; }
  OriginRef origin() const { return origins_.empty() ? nullptr : origins_.front(); }
  void add_origins(const Origins& origins);

  void set_operand(int position, Value value);
  /// Changes a result's element type, and nothing else: the caller keeps the graph consistent.
  void set_dtype(int index, DType dtype);

 private:
  friend class Graph;
  friend class Value;
  Node() = default;
  void link(int position);
  void unlink(int position);

  Graph* graph_ = nullptr;
  Op op_ = Op::kParameter;
  int id_ = 0;
  bool erased_ = false;
  Values operands_;
  std::vector<int> use_positions_;  ///< Where each operand lists this use, so that unlinking takes constant time.
  Attributes attributes_;
  Types result_types_;
  std::vector<std::vector<Use>> uses_;
  Regions regions_;
  Origins origins_;
};

/// A set of nodes with no order but their dependencies: on their operands, and on the nodes that define the symbols
/// they mention. The functions of builder.h add well-typed nodes to it.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Value add_parameter(Type type);
  const Values& parameters() const { return parameters_; }
  void set_results(Values results);
  const Values& results() const { return return_->operands(); }

  /// Adds a node as given, with the current origins.
  Node& add(Op op, Values operands, Attributes attributes, Types result_types, Regions regions = {});

  /// The nodes that the results and guards need, and all parameters, each after those it depends on. No kReturn.
  std::vector<Node*> ordered_nodes() const;
  /// Every node not erased, needed or not, oldest first.
  std::vector<Node*> all_nodes() const;
  /// Those of them whose id is at least `first_id`, in time proportional to their number.
  std::vector<Node*> nodes_since(int first_id) const;
  /// Above every node's id, for tables indexed by it.
  int id_limit() const { return next_id_; }
  /// The node of this graph that binds `symbol`, if any does.
  Node* definer_of(const Dim& symbol) const;

  void replace_uses(Value old_value, Value new_value);
  /// Erases `node` if nothing uses it, then likewise its operands, and returns those erased. They stay addressable,
  /// with their origins, until remove_dead_nodes(). Parameters and nodes that define symbols are left.
  std::vector<Node*> erase_if_unused(Node& node);
  /// Frees every node that ordered_nodes() leaves out.
  void remove_dead_nodes();

  /// Costs nothing if `condition` is proven, fails if it is disproven, and otherwise adds a guard.
  void require(const Dim& condition, const Problem& problem);
  /// Throws `problem`, naming the current origin.
  [[noreturn]] void fail(const Problem& problem) const;
  void add_guard(Guard guard);
  const std::vector<Guard>& guards() const { return guards_; }

  /// While it lives, new nodes, guards and failures belong to the given ONNX nodes.
  class OriginScope {
   public:
    OriginScope(Graph& graph, Origins origins);
    OriginScope(const OriginScope&) = delete;
    OriginScope& operator=(const OriginScope&) = delete;
    ~OriginScope();

   private:
    Graph& graph_;
    Origins outer_;
  };

 private:
  OriginRef current_origin() const { return origins_.empty() ? nullptr : origins_.front(); }
  void append_definers(const Dims& symbols, std::vector<Node*>& nodes) const;
  void erase(Node& node);

  std::vector<std::unique_ptr<Node>> nodes_;
  int next_id_ = 0;
  Values parameters_;
  Node* return_ = nullptr;
  std::unordered_map<Dim, Node*, DimHash> definers_;
  std::vector<Guard> guards_;
  std::unordered_set<Dim, DimHash> guarded_conditions_;
  Origins origins_;
};

/// The symbols in a node's types, attributes and regions, except those that it or its regions bind.
Dims symbols_used_by(const Node& node);
/// Calls `visit` on each region inside `graph`, innermost first, and then on `graph`.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);
/// One line a node, for people.
std::string to_string(const Graph& graph);
std::string to_string(const Node& node);

inline Graph& Value::graph() const { return node_->graph(); }
inline Op Value::op() const { return node_->op(); }
inline Value Value::operand(int position) const { return node_->operand(position); }
inline const Type& Value::type() const { return node_->result_types_[index_]; }
inline const std::vector<Use>& Value::uses() const { return node_->uses_[index_]; }

}  // namespace camshaft
