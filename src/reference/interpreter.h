// The plain meaning of every primitive: the test oracle, the constant folder and the host's shape evaluator.
#pragma once

#include <camshaft/tensor.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

using Tensors = std::vector<Tensor>;

/// Computes one node from host tensors, rounding to its result types, and binds the symbols that it defines.
Tensors evaluate(const Node& node, std::span<const Tensor> operands, Bindings& bindings);

/// Sees each node of the outermost graph once it has been computed.
using Observer = std::function<void(const Node& node, std::span<const Tensor> results)>;

/// Binds the parameters' unbound symbols from `arguments`, then runs the graph, enforcing its guards.
Tensors interpret(const Graph& graph, std::span<const Tensor> arguments, Bindings bindings = {},
                  const Observer& observer = {});

/// Computes values that depend on no parameter, symbol or random key, remembering what it has seen.
class ConstantEvaluator {
 public:
  std::optional<Tensor> try_evaluate(Value value);

 private:
  ValueMap<std::optional<Tensor>> known_;
};

}  // namespace camshaft
