#include "engine/overflow_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "base/log.h"
#include "engine/generated_inputs.h"
#include "engine/graph_parts.h"
#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "engine/test_inputs.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "passes/passes.h"
#include "passes/pipeline.h"
#include "passes/rearrange.h"
#include "runtime/executor.h"

namespace camshaft {
namespace {

/// From here on, numbers round to float16's infinity.
constexpr double kHalfOverflow = 65520;

/// The largest magnitude of each of some values. It is NaN if any element is.
using Peaks = ValueMap<double>;

bool is_lost(Value value, double peak) {
  return !(peak < (value.dtype() == DType::kFloat16 ? kHalfOverflow : std::numeric_limits<double>::infinity()));
}

/// The floats that are computed in half precision, or from something that was.
Values rounded_values(const std::vector<const Node*>& nodes) {
  std::unordered_set<const Node*> rounded;
  Values values;
  for (const Node* node : nodes) {
    const auto is_rounded = [&](Value x) { return is_half(x.dtype()) || rounded.contains(&x.node()); };
    const bool has_regions = !node->regions().empty();
    if (!has_regions && std::ranges::none_of(node->operands(), is_rounded) &&
        std::ranges::none_of(node->results(), is_rounded)) {
      continue;
    }
    rounded.insert(node);
    for (const Value result : node->results()) {
      if ((computes(node->op()) || has_regions) && is_float(result.dtype())) values.push_back(result);
    }
  }
  return values;
}

/// Whether the value goes through memory on any device, so that reading it there leaves the fusions as they are.
bool is_stored(Value value) {
  return std::ranges::any_of(
      value.uses(), [](const Use& use) { return use.user->op() != Op::kMap || !is_float(use.user->result().dtype()); });
}

class Trial {
 public:
  Trial(const Engine& engine, const ShapeHint& shapes, std::vector<const Node*> nodes, int threads)
      : model_(planned_of(engine).model()),
        nodes_(std::move(nodes)),
        arguments_(graph_arguments(model_, make_test_inputs(model_, engine, {shapes}, {}).front())),
        threads_(threads) {}

  std::optional<std::string> find_overflow() const {
    const Values all = rounded_values(nodes_);
    Values stored;
    std::ranges::copy_if(all, std::back_inserter(stored), is_stored);
    const Peaks narrow = measure(stored, DType::kFloat16);
    std::erase_if(stored, [&](Value value) { return !is_lost(value, narrow.at(value)); });
    if (stored.empty()) return std::nullopt;

    // What is not finite in fp32 either is a mask, or comes of inputs that the model was not meant for.
    const Peaks wide = measure(all, DType::kFloat32);
    const auto first = std::ranges::find_if(stored, [&](Value value) { return std::isfinite(wide.at(value)); });
    return first == stored.end() ? std::nullopt : std::optional(describe(cause_of(*first, wide), wide));
  }

 private:
  Peaks measure(const Values& values, DType storage) const {
    if (values.empty()) return {};
    Graph graph;
    const ValueMap<Value> copies = clone_part(*model_.graph, nodes_, graph);
    Values probes;
    for (const Value value : values) {
      const Value wide = stored_as(copies.at(value), compute_type(value.dtype()));
      probes.push_back(reduce(abs(wide), first_axes(value.rank()), Combiner::kMax));
    }
    graph.set_results(probes);
    if (storage == DType::kFloat32) assign_precision(graph, storage, NodePatterns(std::vector<std::string>{"*"}));

    Planner planner(make_cpu_backend(threads_), {}, {});
    const std::vector<Tensor> results = Executor(planner.plan(graph)).run(arguments_);
    Peaks peaks;
    // The maximum of nothing is minus infinity.
    for (size_t i = 0; i < values.size(); ++i) peaks[values[i]] = std::max(to_doubles(results[i]).front(), 0.0);
    return peaks;
  }

  /// The earliest value that float16 cannot hold among those that lead to `lost`, or else that one itself.
  Value cause_of(Value lost, const Peaks& wide) const {
    Value cause = lost;
    std::unordered_set<const Node*> leads{&lost.node()};
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (!leads.contains(*node)) continue;
      for (const Value operand : (*node)->operands()) leads.insert(&operand.node());
      for (const Value value : (*node)->results()) {
        if (wide.contains(value) && std::isfinite(wide.at(value)) && is_lost(value, wide.at(value))) cause = value;
      }
    }
    return cause;
  }

  static std::string describe(Value cause, const Peaks& wide) {
    const OriginRef origin = cause.node().origin();
    const std::string node = origin ? fmt::format("node \"{}\" ({})", origin->name, origin->op_type) : "a node";
    if (!is_lost(cause, wide.at(cause))) return node + " gives a NaN or an infinity in fp16, and not in fp32";
    return fmt::format("{} overflows fp16: its {} reaches {:.3g}, beyond the limit of 65504", node,
                       cause.is_map(ScalarFunction::kIdentity) ? "input" : "result", wide.at(cause));
  }

  const Model& model_;
  std::vector<const Node*> nodes_;
  std::vector<Tensor> arguments_;
  int threads_;
};

std::optional<std::string> find_overflow(const Engine& engine, int threads) {
  const PlannedEngine& planned = planned_of(engine);
  const Graph& graph = *planned.model().graph;
  const auto part_at = [&](const ShapeHint& shapes) {
    return affordable_part(graph, planned.checker().bindings_of(planned.checker().check_hint(shapes)));
  };
  // The shapes that the engine is tuned for say the most, if they are small enough.
  const std::vector<ShapeHint>& hints = engine.build_options().shapes;
  ShapeHint shapes = hints.empty() ? accepted_shapes(engine).front() : shapes_at(engine.inputs(), hints[0], 1, 64);
  std::vector<const Node*> nodes = part_at(shapes);
  const size_t total = graph.ordered_nodes().size();
  if (!hints.empty() && nodes.size() < total) {
    const ShapeHint small = accepted_shapes(engine).front();
    if (std::vector<const Node*> more = part_at(small); more.size() > nodes.size()) {
      shapes = small;
      nodes = std::move(more);
    }
  }
  log_message(LogLevel::kInfo, fmt::format("checking {} of {} nodes for overflow in fp16", nodes.size(), total));
  return nodes.empty() ? std::nullopt : Trial(engine, shapes, std::move(nodes), threads).find_overflow();
}

}  // namespace

void warn_of_overflow(const Engine& engine, int threads) {
  try {
    if (const std::optional<std::string> overflow = find_overflow(engine, threads)) {
      log_message(LogLevel::kWarning,
                  fmt::format("on generated inputs, {}. Build with sample inputs (--inputs, sample_inputs=) to keep "
                              "in fp32 what needs it, or name the nodes (--keep-fp32, keep_fp32=)",
                              *overflow));
    }
  } catch (const std::exception& error) {
    log_message(LogLevel::kInfo, fmt::format("the check for overflow in fp16 was left out: {}", error.what()));
  }
}

}  // namespace camshaft
