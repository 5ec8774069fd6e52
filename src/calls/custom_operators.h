// Operators that the user supplies, from a plugin library or from Python. In a graph, each is a kCall.
#pragma once

#include <camshaft/tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// The ONNX node's attributes. Numbers, strings and lists of them are tensors of rank 0 or 1.
using CustomAttributes = std::map<std::string, Tensor>;

/// One node, as it is imported. An omitted input is empty.
struct CustomSignature {
  CustomAttributes attributes;
  std::vector<std::optional<Type>> inputs;
  int output_count = 0;
};

struct CustomInference {
  struct Requirement {
    Dim condition;
    std::string cause;
  };
  Types outputs;
  Dim workspace_bytes;
  std::vector<Requirement> requirements;
};

/// One node, in one run.
struct CustomCall {
  CustomAttributes attributes;
  std::vector<std::optional<Tensor>> inputs;
  std::vector<Tensor> outputs;
  Tensor workspace;
  void* stream = nullptr;
};

/// Its functions are thread-safe, and fail by throwing an Error, to which the caller adds the node.
struct CustomOperator {
  std::string domain;
  std::string name;
  int version = 1;
  std::string provider;  ///< For messages: a library's path, or "Python".
  /// Whether another such operator may take its place. Its kernel must then check the outputs that it is to fill.
  bool is_replaceable = false;
  std::function<CustomInference(const CustomSignature&)> infer;
  std::function<void(const CustomCall&)> run_cpu;  ///< One of these two may be empty.
  std::function<void(const CustomCall&)> run_cuda;
};

/// Registers all, or fails if a name is taken and registers none.
void register_custom_operators(std::vector<CustomOperator> operators);
/// Null if there is none.
std::shared_ptr<const CustomOperator> find_custom_operator(std::string_view domain, std::string_view name);

/// Adds a node of the operator to `graph`, with the guards that it asks for. Omitted inputs are null.
Values add_custom_call(Graph& graph, const CustomOperator& custom, const Values& inputs, CustomAttributes attributes,
                       int output_count);
bool is_custom_call(const Node& node);
/// Whether it is a custom call that needs no help from the host on any device.
bool has_device_kernel(const Node& node);

/// Fails with every operator in `graph` that is not registered, is of another version, or cannot run on `device`.
void require_custom_operators(Graph& graph, Device device);

/// Gives memory for a result or the workspace, on the device where the operands are.
using CustomAllocator = std::function<Tensor(DType dtype, const Shape& shape)>;
/// Runs a custom call, or on a GPU enqueues it on `stream`.
std::vector<Tensor> run_custom_call(const Node& node, std::span<const Tensor> operands, const Bindings& bindings,
                                    const CustomAllocator& allocate, Device device = {}, void* stream = nullptr);

}  // namespace camshaft
