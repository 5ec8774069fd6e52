// Small pieces that many lowerings need.
#pragma once

#include <string_view>

#include "ir/counted_loop.h"
#include "ir/positions.h"
#include "onnx/onnx_node.h"

namespace camshaft {

/// An input that is required to have exactly these extents.
Value input_with_dims(const OnnxNode& node, int position, const Dims& dims);
/// An input that is required to be of a float type.
Value float_input(const OnnxNode& node, int position);

/// What an integer attribute stands for, counting `choices` from 0.
template <class T>
T numbered_choice(const OnnxNode& node, std::string_view name, int64_t fallback, std::initializer_list<T> choices) {
  const int64_t number = node.integer(name, fallback);
  if (number < 0 || number >= std::ssize(choices)) {
    node.fail({.cause = fmt::format("the attribute \"{}\" is {}, but must be from 0 to {}", name, number,
                                    choices.size() - 1)});
  }
  return choices.begin()[number];
}

inline FindConstant constants_of(const OnnxNode& node) {
  return [&node](Value x) { return node.try_constant(x); };
}
inline CountedLoop counted_loop(const OnnxNode& node, const Dim& trips, const Values& initial_state) {
  return {node.graph(), trips, initial_state, constants_of(node)};
}

Value int_vector(Graph& graph, const Ints& values);
Value real_vector(Graph& graph, DType dtype, const std::vector<double>& values);
Tensor string_vector(const std::vector<std::string>& strings);

/// Runs a function of calls/host_calls.h. `defines` are the symbols in `types` that only its results decide.
Values call_host(std::string_view callee, const Values& operands, Attributes attributes, Types types,
                 Dims defines = {});

}  // namespace camshaft
