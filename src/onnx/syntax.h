// An ONNX file as plain structs, so that only the reader and the writer see protobuf.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/host_tensor.h"
#include "onnx/tensor_file.h"

namespace camshaft {

/// A number, a name, or neither.
struct ExtentSyntax {
  std::optional<int64_t> number;
  std::string name;
};

/// A tensor, a sequence of tensors, or an optional of either. `dtype` is absent if the type is undeclared or
/// unsupported.
struct TypeSyntax {
  bool is_optional = false;
  bool is_sequence = false;
  std::optional<DType> dtype;
  std::optional<std::vector<ExtentSyntax>> shape;
  std::string unsupported;  ///< What the type is, if it is none of these.
};

/// Fields of a message that the structs here have no place for, such as doc strings, serialized. They are read only on
/// request, so that a model can be written again without loss.
using Extras = std::string;

struct ValueSyntax {
  std::string name;
  TypeSyntax type;
  Extras extras = {};                        ///< The whole declaration. If present, it is written in place of `type`.
  std::optional<Tensor> default_value = {};  ///< Of an input that make_overridable() made. Files do not hold it.
};

struct GraphSyntax;
using SubgraphRef = std::shared_ptr<const GraphSyntax>;

/// In a function's body, one of the caller's attributes.
struct AttributeReference {
  std::string name;
  int kind = 0;  ///< As AttributeProto numbers it.
};

struct AttributeSyntax {
  std::string name;
  /// std::monostate stands for the kinds that no operator takes.
  std::variant<std::monostate, int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>,
               Tensor, SubgraphRef, TypeSyntax, AttributeReference>
      value;
};

struct NodeSyntax {
  std::string name;
  std::string domain;  ///< Empty for ONNX's own.
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;   ///< An omitted one is empty.
  std::vector<std::string> outputs;  ///< Likewise.
  std::vector<AttributeSyntax> attributes;
  Extras extras = {};
};

struct GraphSyntax {
  std::vector<ValueSyntax> inputs;
  std::vector<ValueSyntax> outputs;
  std::vector<NamedTensor> initializers;
  std::vector<NodeSyntax> nodes;
  std::vector<std::string> captures;     ///< The names that it uses and does not define. See order_nodes().
  std::vector<ValueSyntax> annotations;  ///< The types of inner values, which are written but never read.
  Extras extras;
};

/// The version of each domain.
using Opsets = std::map<std::string, int, std::less<>>;

struct FunctionSyntax {
  std::string domain;
  std::string name;
  std::string overload;
  Opsets opsets;
  std::vector<AttributeSyntax> defaults;
  GraphSyntax body;
  Extras extras;
};

/// By function_key().
using Functions = std::map<std::string, FunctionSyntax>;

struct ModelSyntax {
  Opsets opsets;
  Functions functions;
  GraphSyntax graph;
  Extras extras = {};
  std::vector<std::string> external_files = {};  ///< The paths that weights were read from, with links resolved.
};

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload);
/// The model's own function that `node` calls, or null.
const FunctionSyntax* find_function(const Functions& functions, const NodeSyntax& node);
/// The body of `function` with the attributes of `call` filled in, and its nodes named after the call.
GraphSyntax instantiate(const FunctionSyntax& function, const NodeSyntax& call);

/// The names that a node reads: its inputs, then what its subgraphs capture.
std::vector<const std::string*> names_used_by(const NodeSyntax& node);

/// The size of the tensors that a graph and its subgraphs hold, as initializers or as attributes.
uint64_t weight_bytes(const GraphSyntax& graph);
/// Puts each node after those that it reads from, and lists the captures. Subgraphs must have been ordered already.
/// Fails on a cycle, or a name that is defined twice, except by equal Constant nodes, of which the first stays.
void order_nodes(GraphSyntax& graph);
/// Takes the nodes that no output needs out of an ordered graph, and returns them.
std::vector<NodeSyntax> remove_unused_nodes(GraphSyntax& graph);

}  // namespace camshaft
