#include "engine/step_model.h"

#include <algorithm>

#include "engine/ports.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "ir/rewriter.h"
#include "passes/pipeline.h"
#include "passes/queries.h"
#include "passes/settle_extents.h"

namespace camshaft {
namespace {

using Kind = StatePart::Kind;

bool only_moves(const Use& use) {
  return use.operand == 0 && use.user->operand_count() == 1 && moves_elements(use.user->op());
}

/// Whether each use of `x`, but as a result, rounds it to one half type, which is then left in `half`.
bool is_read_as_half(Value x, std::optional<DType>& half) {
  return std::ranges::all_of(x.uses(), [&](const Use& use) {
    if (use.user->op() == Op::kReturn) return true;
    if (only_moves(use)) return is_read_as_half(use.user->result(), half);
    if (use.user->op() != Op::kMap || function_of(*use.user) != ScalarFunction::kIdentity) return false;
    const DType dtype = use.user->result().dtype();
    return is_half(dtype) && dtype == *(half = half.value_or(dtype));
  });
}

bool reaches_other_result(Value x, int own_results) {
  const auto is_result = [](const Use& use) { return use.user->op() == Op::kReturn; };
  const auto leads_to_one = [](const Use& use) {
    return only_moves(use) && reaches_other_result(use.user->result(), 0);
  };
  return std::ranges::count_if(x.uses(), is_result) > own_results || std::ranges::any_of(x.uses(), leads_to_one);
}

DType storage_for(Value x, int own_results) {
  std::optional<DType> half;
  const bool narrows =
      x.dtype() == DType::kFloat32 && is_read_as_half(x, half) && !reaches_other_result(x, own_results);
  return narrows ? half.value_or(x.dtype()) : x.dtype();
}

/// Has the readers of `old` read `stored`, which is of its type or of storage_for() it.
void redirect(Value old, Value stored) {
  Graph& graph = old.graph();
  if (old.dtype() == stored.dtype()) return graph.replace_uses(old, stored);
  for (const Use& use : std::vector(old.uses())) {
    if (use.user->op() == Op::kReturn) continue;
    const Value result = use.user->result();
    redirect(result, only_moves(use) ? rebuild(*use.user, {stored}, result.dims()) : stored);
  }
}

/// Whether `past` is read only on its way to being operand 0 of the node that makes `present`.
bool leads_only_to(Value past, Value present, bool may_be_masked) {
  while (past.has_one_use()) {
    const Use& use = past.uses().front();
    if (use.user == &present.node()) return use.operand == 0;
    const Op op = use.user->op();
    const bool masks = may_be_masked && (op == Op::kPad || op == Op::kMap);
    if (!masks && (op != Op::kReshape || use.user->result().rank() != past.rank())) break;
    past = use.user->result();
  }
  return false;
}

class StepRewriter {
 public:
  StepRewriter(const Model& model, const std::map<std::string, std::string>& state) : model_(model) {
    const std::vector<IoSpec> outputs = specs_of(model.outputs);
    for (int input = 0; input < std::ssize(model.inputs); ++input) {
      const auto pair = state.find(model.inputs[input].name);
      if (pair != state.end()) add_part(input, pair->second.empty() ? -1 : index_of(outputs, pair->second, "output"));
    }
  }

  std::pair<Model, StateLayout> run() && {
    Model step{.inputs = model_.inputs, .outputs = model_.outputs, .deferred = model_.deferred};
    for (std::vector<Port>* ports : {&step.inputs, &step.outputs}) {
      for (Port& port : *ports) {
        if (port.dims) std::ranges::transform(*port.dims, port.dims->begin(), shared_lengths_);
      }
    }
    for (StatePart& part : layout_.parts) {
      std::ranges::transform(part.first_dims, part.first_dims.begin(), shared_lengths_);
      if (part.kind == Kind::kReplaced) continue;
      Port& port = step.inputs[part.input];
      port.dtype = part.stored;
      if (part.length >= 0) (*port.dims)[part.axis] = layout_.lengths[part.length].capacity;
      if (part.output >= 0)
        step.outputs[part.output] = {.name = model_.outputs[part.output].name, .dtype = port.dtype, .dims = port.dims};
    }
    step.graph = std::make_unique<Graph>();
    build_graph(step);
    if (auto settled = with_settled_extents(*step.graph)) step.graph = std::move(settled);
    simplify(*step.graph);
    return {std::move(step), std::move(layout_)};
  }

 private:
  int parameter_of(int input) const {
    int position = 0;
    for (const Port& port : std::span(model_.inputs).first(input)) position += parameter_count_of(port);
    return position;
  }

  int result_of(int output) const {
    int position = 0;
    for (const Port& port : std::span(model_.outputs).first(output)) position += result_count_of(port);
    return position;
  }

  void add_part(int input, int output) {
    const Value past = model_.graph->parameters()[parameter_of(input)];
    StatePart& part = layout_.parts.emplace_back(
        StatePart{output < 0 ? Kind::kHeld : Kind::kReplaced, input, output, past.dtype(), past.dims()});
    if (model_.deferred) return;
    if (output < 0) {
      part.stored = storage_for(past, 0);
      return;
    }
    const Value present = model_.graph->results()[result_of(output)];
    for (int axis = 0; axis < past.rank(); ++axis) {
      if (past.dim(axis).is_symbol()) part.first_dims[axis] = present.dim(axis);
    }
    if (std::ranges::count(model_.graph->results(), present) > 1 || !find_update(past, present, part)) return;
    part.kind = Kind::kUpdated;
    part.stored = storage_for(present, 1);
  }

  bool find_update(Value past, Value present, StatePart& part) {
    const Node& node = present.node();
    const bool is_scatter = node.op() == Op::kScatter && node.attributes().find("distinct") != nullptr;
    part.reads_spare_rows = is_scatter && node.attributes().find("appends") != nullptr && past.rank() == 4;
    const bool is_concat = node.op() == Op::kConcat && node.operand_count() == 2;
    if ((!is_scatter && !is_concat) || !leads_only_to(past, present, part.reads_spare_rows)) return false;
    if (is_scatter && !part.reads_spare_rows) return true;

    part.axis = is_concat ? axis_of(node) : 2;
    const Dim& rows = past.dim(part.axis);
    const Dim growth = node.operand(1).dim(part.axis);
    if (!rows.is_symbol() || std::ranges::count(past.dims(), rows) > 1 || !follows_other_inputs(growth)) return false;
    const auto grows_alike = [&](const CacheLength& length) { return length.rows == rows || length.growth == growth; };
    part.length = static_cast<int>(std::ranges::find_if(layout_.lengths, grows_alike) - layout_.lengths.begin());
    if (part.length == std::ssize(layout_.lengths)) layout_.lengths.push_back({rows, Dim::symbol("capacity"), growth});
    first_lengths_.emplace(rows, layout_.lengths[part.length].rows);
    part.first_dims[part.axis] = 0;
    return true;
  }

  /// Room must be made before the step, when only the inputs' shapes are known.
  bool follows_other_inputs(const Dim& growth) const {
    Dims symbols;
    collect_symbols(growth, symbols);
    return std::ranges::none_of(symbols,
                                [&](const Dim& symbol) { return model_.graph->definer_of(symbol) != nullptr; });
  }

  void build_graph(Model& step) {
    Graph& graph = *step.graph;
    std::vector<Values> copies(model_.graph->id_limit());
    for (const Guard& guard : model_.graph->guards())
      graph.add_guard({shared_lengths_(guard.condition), guard.problem, guard.origin});
    for (const Value parameter : model_.graph->parameters())
      copies[parameter.node().id()] = {add_parameter(step, parameter)};
    for (const CacheLength& length : layout_.lengths) {
      const Port& port =
          step.inputs.emplace_back(Port{.name = "the length of the cache", .dims = Dims{length.rows, 0}});
      graph.add_parameter({port.dtype, *port.dims});
    }
    const auto copies_of = [&](const Values& values) {
      Values found;
      for (const Value value : values) found.push_back(copies[value.node().id()][value.index()]);
      return found;
    };
    for (const Node* node : model_.graph->ordered_nodes()) {
      if (node->op() != Op::kParameter)
        copies[node->id()] = clone_node(*node, graph, copies_of(node->operands()), shared_lengths_).results();
    }
    graph.set_results(copies_of(model_.graph->results()));

    Dims next_lengths(layout_.lengths.size());
    for (const StatePart& part : layout_.parts) {
      const int parameter = parameter_of(part.input);
      const Value past = copies_of({model_.graph->parameters()[parameter]}).front();
      if (part.kind == Kind::kHeld && past != graph.parameters()[parameter])
        redirect(past, graph.parameters()[parameter]);
      if (part.length >= 0) next_lengths[part.length] = graph.results()[result_of(part.output)].dim(part.axis);
      if (part.kind == Kind::kUpdated) update_in_place(part, graph);
    }
    Values results = graph.results();
    for (const Dim& rows : next_lengths) {
      const Port& port = step.outputs.emplace_back(Port{.name = "the length of the cache", .dims = Dims{rows, 0}});
      results.push_back(full(graph, {port.dtype, *port.dims}, 0));
    }
    graph.set_results(std::move(results));
    graph.remove_dead_nodes();
  }

  /// Adds the step's parameter, and gives the model's as a function of it.
  Value add_parameter(Model& step, Value parameter) const {
    Dims dims = parameter.dims();
    std::ranges::transform(dims, dims.begin(), shared_lengths_);
    const auto is_it = [&](const StatePart& part) {
      return model_.graph->parameters()[parameter_of(part.input)] == parameter;
    };
    const auto part = std::ranges::find_if(layout_.parts, is_it);
    if (part == layout_.parts.end()) return step.graph->add_parameter({parameter.dtype(), dims});
    const Port& port = step.inputs[part->input];
    const Value stored = step.graph->add_parameter({port.dtype, *port.dims});
    return stored_as(part->length >= 0 ? slice_axis(stored, part->axis, 0, dims[part->axis]) : stored,
                     parameter.dtype());
  }

  void update_in_place(const StatePart& part, Graph& graph) const {
    const int position = result_of(part.output);
    const Value present = graph.results()[position];
    const Node& node = present.node();
    const Graph::OriginScope scope(graph, node.origins());
    Dims dims = present.dims();
    if (part.length >= 0) {
      dims[part.axis] = layout_.lengths[part.length].capacity;
      graph.require(
          less_equal(present.dim(part.axis), dims[part.axis]),
          {"the total length is beyond the past and the new positions", "give the length that this step reaches"});
    }
    const Problem mismatch{"the state's shape does not fit the other inputs",
                           "reset the sequence, or give inputs of the shapes that it had"};
    const Value cache = with_dims(graph.parameters()[parameter_of(part.input)], dims, mismatch);
    const Value fresh = stored_as(node.operand(1), part.stored);
    Values indices(node.operands().begin() + 2, node.operands().end());
    if (node.op() == Op::kConcat)
      indices = {iota(graph, fresh.dim(part.axis)) + dim_value(graph, node.operand(0).dim(part.axis))};
    const Value updated = scatter_distinct(cache, axis_of(node), indices, fresh);

    Values results = graph.results();
    results[position] = updated;
    graph.set_results(std::move(results));
    redirect(present, part.length >= 0 ? slice_axis(updated, part.axis, 0, present.dim(part.axis)) : updated);
  }

  const Model& model_;
  StateLayout layout_;
  /// Caches that grow alike keep one length, so each one's symbol gives way to the first.
  std::unordered_map<Dim, Dim, DimHash> first_lengths_;
  const DimRewrite shared_lengths_ = [this](const Dim& dim) {
    return substitute(dim, [this](const Dim& symbol) {
      const auto first = first_lengths_.find(symbol);
      return first != first_lengths_.end() ? std::optional(first->second) : std::nullopt;
    });
  };
};

}  // namespace

std::pair<Model, StateLayout> make_step_model(const Model& model, const std::map<std::string, std::string>& state) {
  return StepRewriter(model, state).run();
}

}  // namespace camshaft
