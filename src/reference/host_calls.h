// The functions that Op::kCall names.
#pragma once

#include <camshaft/tensor.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/attributes.h"

namespace camshaft {

/// Computes a call's results from its attributes and host operands. It is thread-safe, and gives equal results for
/// equal arguments. It reports bad input as an Error, to which the interpreter adds the node.
using HostFunction = std::function<std::vector<Tensor>(const Attributes& attributes, std::span<const Tensor> operands)>;

/// Adds to the functions that are built in. Fails if the name is taken.
void register_host_function(const std::string& callee, HostFunction function);
/// Fails if there is none of that name. The function lives as long as the process.
const HostFunction& host_function_named(const std::string& callee);

}  // namespace camshaft
