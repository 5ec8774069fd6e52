#include "ir/counted_loop.h"

#include "base/check.h"
#include "ir/builder.h"

namespace camshaft {

Dim count_trips(Value limit, Value condition) {
  const Value trips = clamp(limit, 0, kMaxExtent);
  const bool starts = known_contents(condition) == Dims{1};
  return read_dims(starts ? trips : select(condition, trips, 0), {0, kMaxExtent}, "trips").front();
}

CountedLoop::CountedLoop(Graph& graph, const Dim& trips, const Values& initial_state, FindConstant find_constant)
    : graph_(graph),
      find_constant_(std::move(find_constant)),
      trips_(trips),
      operands_{dim_value(graph, trips), scalar(graph, DType::kBool, 1)},
      body_(std::make_unique<Graph>()),
      origins_(std::in_place, *body_, operands_.front().node().origins()) {
  body_->add_parameter({DType::kInt64, {}});
  for (const Value& initial : initial_state) {
    operands_.push_back(initial);
    body_->add_parameter(initial.type());
  }
}

Value CountedLoop::capture(Value outer) {
  if (std::optional<Tensor> known = find_constant_(outer)) return constant(*body_, *std::move(known));
  operands_.push_back(outer);
  return body_->add_parameter(outer.type());
}

Values CountedLoop::finish(const Values& next_state, const Values& to_stack) {
  return add_loop(scalar(*body_, DType::kBool, 1), next_state, to_stack);
}

Values CountedLoop::add_loop(Value goes_on, const Values& next_state, const Values& to_stack) {
  Values results{goes_on};
  Types types;
  for (const Value& next : next_state) {
    const Type type = state(static_cast<int>(types.size())).type();
    check(next.dtype() == type.dtype, "a counted loop's state keeps its type");
    results.push_back(reshape(next, type.dims));
    types.push_back(type);
  }
  for (const Value& row : to_stack) {
    results.push_back(row);
    Type& stacked = types.emplace_back(row.type());
    stacked.dims.insert(stacked.dims.begin(), trips_);
  }
  body_->set_results(std::move(results));
  origins_.reset();  // It refers to the body, which is destroyed if the loop cannot be added.
  Regions regions;
  regions.push_back(std::move(body_));
  const Attributes attributes{{"carried_count", static_cast<int64_t>(next_state.size())}, {"defines", Dims{}}};
  return graph_.add(Op::kLoop, operands_, attributes, std::move(types), std::move(regions)).results();
}

}  // namespace camshaft
