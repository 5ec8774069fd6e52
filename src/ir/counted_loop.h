#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/graph.h"

namespace camshaft {

/// The contents of a value, if they are known while the graph is built.
using FindConstant = std::function<std::optional<Tensor>(Value)>;

/// The trips of a loop whose body never ends it, from its int64 limit and its first condition.
Dim count_trips(Value limit, Value condition);

/// Builds a loop of a known number of trips, whose state keeps its types. Its body is made of formulas over
/// iteration(), state() and capture().
class CountedLoop {
 public:
  CountedLoop(Graph& graph, const Dim& trips, const Values& initial_state, FindConstant find_constant);

  Graph& body() const { return *body_; }
  Value iteration() const { return body_->parameters()[0]; }
  Value state(int position) const { return body_->parameters()[1 + position]; }
  /// A value of the outer graph, as the body sees it. A constant stays one, so that back ends can pack it.
  Value capture(Value outer);

  /// Adds the loop to the outer graph. It gives the final state, then each of `to_stack` along a new first axis.
  Values finish(const Values& next_state, const Values& to_stack = {});
  /// The same for a loop that stacks nothing, and ends early once the bool scalar `goes_on` is false.
  Values finish_while(Value goes_on, const Values& next_state) { return add_loop(goes_on, next_state, {}); }

 private:
  Values add_loop(Value goes_on, const Values& next_state, const Values& to_stack);

  Graph& graph_;
  FindConstant find_constant_;
  Dim trips_;
  Values operands_;
  std::unique_ptr<Graph> body_;
  std::optional<Graph::OriginScope> origins_;
};

}  // namespace camshaft
