// The functions that an Op::kCall names, unless it is a custom operator.
#pragma once

#include <camshaft/tensor.h>

#include <span>
#include <string_view>
#include <vector>

#include "ir/attributes.h"

namespace camshaft {

/// Computes a call's results from its attributes and host operands. It is thread-safe, and gives equal results for
/// equal arguments. It reports bad input as an Error, to which the interpreter adds the node.
using HostFunction = std::vector<Tensor> (*)(const Attributes& attributes, std::span<const Tensor> operands);

/// Fails if there is none of that name.
HostFunction host_function_named(std::string_view callee);

}  // namespace camshaft
