#include "tools/engine_run.h"

#include <algorithm>

#include "base/dtypes.h"
#include "engine/graph_parts.h"
#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "plan/tasks.h"
#include "runtime/executor.h"

namespace camshaft {
namespace {

bool can_widen(Value value) {
  const auto takes_any_type = [](const Use& use) {
    return use.user->op() == Op::kReduce ||
           (use.user->op() == Op::kMap && function_of(*use.user) != ScalarFunction::kBitcast);
  };
  return is_half(value.dtype()) && computes(value.op()) && !value.is_map(ScalarFunction::kCast) &&
         !value.is_map(ScalarFunction::kBitcast) && std::ranges::all_of(value.uses(), takes_any_type);
}

void clear_unused_positions(const ValueMap<Tensor>& tensors) {
  for (const auto& [value, positions] : tensors) {
    if (value.op() != Op::kNonZero || value.index() != 0 || !tensors.contains(value.node().result(1))) continue;
    const int64_t count = to_ints(tensors.at(value.node().result(1))).front();
    const int64_t used = std::clamp<int64_t>(count, 0, positions.element_count());
    std::ranges::fill(positions.elements<int64_t>().subspan(used), 0);
  }
}

}  // namespace

EngineRun::EngineRun(const Engine& engine, const InputSet& inputs) : engine_(engine) {
  PlannedEngine& planned = planned_of(engine);
  SymbolValues sizes;
  planned.checker().check(inputs, sizes);
  program_ = planned.specializer().program_for(sizes);
  arguments_ = graph_arguments(planned.model(), inputs);
  for (const PlannedStep& step : program_->plan().steps) {
    if (step.depth == 0) stored_.insert(stored_.end(), step.group->outputs.begin(), step.group->outputs.end());
  }
}

ValueMap<Tensor> EngineRun::read(const Values& values) const {
  const std::vector<Node*> nodes = program_->graph().ordered_nodes();
  Graph graph;
  const ValueMap<Value> copies = clone_part(program_->graph(), {nodes.begin(), nodes.end()}, graph);
  const std::unordered_set<Value, ValueHash> stored(stored_.begin(), stored_.end());
  Values results;
  for (const Value value : values) {
    const Value copy = results.emplace_back(copies.at(value));
    if (!stored.contains(value) && can_widen(value)) copy.node().set_dtype(copy.index(), DType::kFloat32);
  }
  // With all that was stored still needed, the kernels stay as they are.
  for (const Value result : program_->graph().results()) results.push_back(copies.at(result));
  graph.set_results(results);

  Executor executor(planned_of(engine_).planner().plan(graph));
  const Tensors outputs = executor.run(arguments_, {.outputs_on_host = true});
  ValueMap<Tensor> tensors;
  for (size_t i = 0; i < values.size(); ++i) tensors[values[i]] = outputs[i];
  clear_unused_positions(tensors);
  return tensors;
}

}  // namespace camshaft
