// How symbols get their values while a graph runs. The interpreter and the executor both follow these rules.
#pragma once

#include <camshaft/tensor.h>

#include <span>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// Binds each unbound symbol that is a whole extent of a parameter, then fails unless every shape fits its parameter.
/// Run a region on a copy of the outer bindings, and its own symbols are bound anew each time.
void bind_parameters(const Graph& graph, std::span<const Shape> shapes, Bindings& bindings);

/// Binds the symbols that an if, loop or call defines, then fails unless every shape fits its result.
void bind_results(const Node& node, std::span<const Shape> shapes, Bindings& bindings);

/// Binds the symbols of a read_dim to its operand's elements. Fails if one is outside its symbol's range.
void bind_read_dims(const Node& read_dim, const Tensor& host_operand, Bindings& bindings);

/// The shape of a loop's stacked result number `result` when the loop made no trips.
Shape shape_after_no_trips(const Node& loop, int result, const Bindings& bindings);

std::vector<Shape> shapes_of(std::span<const Tensor> tensors);

/// The guards that one run of a graph has yet to enforce.
class PendingGuards {
 public:
  explicit PendingGuards(const Graph& graph);

  /// Enforces, in their order, the guards whose symbols are all bound, and forgets them. Call it once the parameters
  /// are bound, and again after each node that defines symbols.
  void enforce_ready(const Bindings& bindings);

 private:
  std::vector<const Guard*> waiting_;
};

}  // namespace camshaft
