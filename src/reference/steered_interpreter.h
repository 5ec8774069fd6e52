#pragma once

#include "reference/interpreter.h"

namespace camshaft {

/// Stands in for evaluate().
using Evaluator = std::function<Tensors(const Node& node, std::span<const Tensor> operands, Bindings& bindings)>;

/// As interpret(), with each node of the outermost graph computed by `evaluator`.
Tensors interpret_steered(const Graph& graph, std::span<const Tensor> arguments, const Evaluator& evaluator,
                          const Observer& observer = {});

}  // namespace camshaft
