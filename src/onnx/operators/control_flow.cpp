#include "onnx/operators/axes.h"
#include "onnx/operators/loop_builder.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Value as_condition(Value x) { return cast(reshape(x, {}), DType::kBool); }

std::optional<int64_t> known_integer(const OnnxNode& node, Value scalar) {
  const std::optional<Tensor> tensor = node.try_constant(scalar);
  return tensor ? std::optional(to_ints(*tensor).front()) : std::nullopt;
}

/// A subgraph's outputs, of which it must have `count`.
OnnxValues import_body(Scope& scope, const GraphSyntax& body, const OnnxValues& arguments, size_t count) {
  OnnxValues outputs = scope.import_graph(body, arguments);
  if (outputs.size() < count || std::ranges::any_of(outputs, &OnnxValue::is_omitted)) {
    scope.graph().fail(invalid_model("a subgraph does not have all the outputs that its node needs"));
  }
  return outputs;
}

Value tensor_of(const OnnxNode& node, const OnnxValue& output) {
  if (output.tensor() == nullptr) node.fail({.cause = "the body gives a sequence where a tensor is needed"});
  return *output.tensor();
}

// If.

const GraphSyntax& branch_of(const OnnxNode& node, bool condition) {
  return node.subgraph(condition ? "then_branch" : "else_branch");
}

OnnxValues inline_branch(const OnnxNode& node, bool condition) {
  Scope scope(node.scope().region(), node.scope());
  return import_body(scope, branch_of(node, condition), {}, node.output_count());
}

struct Branch {
  /// Both branches take the same parameters, so the second starts with what the first captured.
  Branch(const OnnxNode& node, bool condition, const Values& captures) : region(&node.scope().region()) {
    for (const Value& value : captures) region.adopt(value);
    Scope scope(region, node.scope());
    try {
      outputs = import_body(scope, branch_of(node, condition), {}, node.output_count());
    } catch (const Undecided& undecided) {
      node.defer(0, Deferred::Need::kValue, undecided.diagnostics());
    } catch (const Error& error) {
      faults = error.diagnostics();
    }
  }

  Region region;
  OnnxValues outputs;
  Values results;
  std::vector<Diagnostic> faults;
};

/// A branch that does not suit these shapes is an error only in a run that takes it.
OnnxValues import_only_branch(const OnnxNode& node, Value condition, bool taken, const Diagnostic& fault) {
  node.require(equal(node.as_dims(condition).front(), taken ? 1 : 0),
               {.cause = fmt::format("the {} branch is taken, and its node \"{}\" fails: {}", taken ? "else" : "then",
                                     fault.node, fault.cause),
                .remedy = fault.remedy});
  return inline_branch(node, taken);
}

Layout merged_layout(const OnnxNode& node, const Branch& yes, const Branch& no, int output) {
  const OnnxValue& a = yes.outputs[output];
  const OnnxValue& b = no.outputs[output];
  if (a.dtype() != b.dtype() || a.is_sequence() != b.is_sequence()) {
    node.fail({.cause = fmt::format("the branches give output {} different types", output)});
  }
  const std::optional<Layout> layout =
      common_layout(visible_outside(layout_of(a), yes.region), visible_outside(layout_of(b), no.region));
  if (!layout) node.defer(0, Deferred::Need::kValue);
  return *layout;
}

OnnxValues merge_branches(const OnnxNode& node, Value condition, Branch& yes, Branch& no) {
  std::vector<Layout> layouts;
  for (int output = 0; output < node.output_count(); ++output) {
    layouts.push_back(merged_layout(node, yes, no, output));
    for (Branch* branch : {&yes, &no}) {
      const Values tensors = flatten(branch->region.graph(), branch->outputs[output], layouts.back());
      branch->results.insert(branch->results.end(), tensors.begin(), tensors.end());
    }
  }
  Types types;
  Dims defines;
  for (size_t i = 0; i < yes.results.size(); ++i) {
    Type& type = types.emplace_back(yes.results[i].type());
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.dims[axis] != no.results[i].dim(axis)) type.dims[axis] = defines.emplace_back(Dim::symbol("branched"));
    }
  }
  Values operands{condition};
  for (const Value& value : no.region.captures()) {
    yes.region.adopt(value);
    operands.push_back(value);
  }
  Regions regions;
  for (Branch* branch : {&yes, &no}) regions.push_back(branch->region.finish(branch->results));
  const Values results =
      node.graph().add(Op::kIf, operands, {{"defines", defines}}, types, std::move(regions)).results();

  std::span<const Value> unread = results;
  OnnxValues outputs;
  for (const Layout& layout : layouts) outputs.push_back(unflatten(layout, unread));
  return outputs;
}

OnnxValues import_if(const OnnxNode& node) {
  const Value condition = as_condition(node.scalar_input(0));
  if (const std::optional<int64_t> known = known_integer(node, condition)) return inline_branch(node, *known != 0);
  Branch yes(node, true, {});
  Branch no(node, false, yes.region.captures());
  if (yes.faults.empty() && no.faults.empty()) return merge_branches(node, condition, yes, no);
  if (yes.faults.empty()) return import_only_branch(node, condition, true, no.faults.front());
  if (no.faults.empty()) return import_only_branch(node, condition, false, yes.faults.front());
  yes.faults.insert(yes.faults.end(), no.faults.begin(), no.faults.end());
  throw Error(yes.faults);
}

// Loop.

/// A scalar in the rank that a body declares for it: some exporters declare a vector of one.
OnnxValue as_declared(Value scalar, const ValueSyntax& input) {
  return {input.type.shape && input.type.shape->size() == 1 ? unsqueeze(scalar, 0) : scalar};
}

Iteration import_iteration(const OnnxNode& node, Scope& scope, Value number, const OnnxValues& carried) {
  const GraphSyntax& body = node.subgraph("body");
  require_count(node, "the body's inputs", body.inputs.size(), carried.size() + 2);
  const Value yes = scalar(scope.graph(), DType::kBool, 1);
  OnnxValues arguments{as_declared(number, body.inputs[0]), as_declared(yes, body.inputs[1])};
  arguments.insert(arguments.end(), carried.begin(), carried.end());
  const OnnxValues outputs = import_body(scope, body, arguments, carried.size() + 1);

  const bool only_counts = node.has_input(0) && !node.has_input(1);
  Iteration iteration{only_counts ? yes : as_condition(tensor_of(node, outputs[0]))};
  iteration.carried.assign(outputs.begin() + 1, outputs.begin() + 1 + std::ssize(carried));
  for (size_t i = carried.size() + 1; i < outputs.size(); ++i) iteration.stacked.push_back(tensor_of(node, outputs[i]));
  return iteration;
}

/// The loop as straight code, if constants show that it makes from one to `most_trips` trips.
std::optional<OnnxValues> try_unroll(const OnnxNode& node, const LoopStart& start, int64_t most_trips) {
  const std::optional<int64_t> limit = known_integer(node, start.trip_limit);
  if (!limit) return std::nullopt;
  Iteration last{start.condition, start.carried};
  std::vector<Values> slices;
  int64_t trips = 0;
  for (; trips < *limit; ++trips) {
    const std::optional<int64_t> goes_on = known_integer(node, last.goes_on);
    if (goes_on == 0) break;
    if (!goes_on || trips == most_trips) return std::nullopt;
    Scope scope(node.scope().region(), node.scope());
    last = import_iteration(node, scope, integer_scalar(node.graph(), DType::kInt64, trips), last.carried);
    slices.resize(last.stacked.size());
    for (size_t i = 0; i < slices.size(); ++i) slices[i].push_back(unsqueeze(last.stacked[i], 0));
  }
  // After no trips, only the body could tell the types of the stacked outputs.
  if (trips == 0 && node.output_count() > std::ssize(start.carried)) return std::nullopt;
  for (const Values& parts : slices) last.carried.push_back({concat(parts, 0)});
  return last.carried;
}

/// The node that appends to carried value `position`, if the body's only other dealing with it is to pass it on.
const NodeSyntax* only_appender(const GraphSyntax& body, size_t position, std::string_view op_type) {
  if (position + 2 >= body.inputs.size() || position + 1 >= body.outputs.size()) return nullptr;
  const std::string& before = body.inputs[position + 2].name;
  const std::string& after = body.outputs[position + 1].name;
  const NodeSyntax* appender = nullptr;
  int mentions = 0;
  for (const NodeSyntax& node : body.nodes) {
    for (const std::string* name : names_used_by(node)) mentions += *name == before || *name == after ? 1 : 0;
    if (node.op_type == op_type && node.domain.empty() && node.inputs.size() == 2 && node.inputs[0] == before &&
        node.outputs == std::vector{after}) {
      appender = &node;
    }
  }
  for (const ValueSyntax& output : body.outputs) mentions += output.name == before || output.name == after ? 1 : 0;
  return mentions == 2 ? appender : nullptr;
}

/// The axis along which the body only extends a carried tensor, whose parts can then be joined once, after the loop.
std::optional<int> extended_axis(const OnnxNode& node, size_t position, const OnnxValue& initial) {
  const NodeSyntax* concat = only_appender(node.subgraph("body"), position, "Concat");
  if (concat == nullptr || initial.tensor() == nullptr || initial.dtype() == DType::kString) return std::nullopt;
  const int rank = initial.tensor()->rank();
  const int64_t axis = OnnxNode(*concat, node.opset(), {}, node.scope()).integer("axis", rank);
  return -rank <= axis && axis < rank ? std::optional(static_cast<int>((axis + rank) % rank)) : std::nullopt;
}

/// Unrolling lets shapes and sequences be known, at the price of a longer graph.
bool is_short(const OnnxNode& node, const LoopStart& start) {
  constexpr int64_t kMostNodes = 4096;
  const int64_t most_trips = std::ranges::any_of(start.carried, &OnnxValue::is_sequence) ? 256 : 16;
  const std::optional<int64_t> limit = known_integer(node, start.trip_limit);
  return limit && *limit <= most_trips &&
         std::max<int64_t>(*limit, 0) * std::ssize(node.subgraph("body").nodes) <= kMostNodes;
}

OnnxValues import_loop(const OnnxNode& node) {
  Graph& graph = node.graph();
  LoopStart start{node.has_input(0) ? cast(node.scalar_input(0), DType::kInt64) : dim_value(graph, Interval::kHighest),
                  node.has_input(1) ? as_condition(node.scalar_input(1)) : scalar(graph, DType::kBool, 1)};
  for (int position = 2; position < node.input_count(); ++position) {
    const size_t number = start.carried.size();
    if (only_appender(node.subgraph("body"), number, "SequenceInsert") != nullptr) start.appended.push_back(number);
    if (const std::optional<int> axis = extended_axis(node, number, node.any_input(position)))
      start.extended[number] = *axis;
    start.carried.push_back(node.any_input(position));
  }
  constexpr int64_t kMostUnrolledTrips = 4096;
  if (is_short(node, start)) {
    if (std::optional<OnnxValues> outputs = try_unroll(node, start, kMostUnrolledTrips)) return *std::move(outputs);
  }
  try {
    return build_loop(node.scope(), start, std::bind_front(import_iteration, std::cref(node)));
  } catch (const Undecided&) {
    // A rank or an attribute differs between iterations, which only straight code can express.
    if (std::optional<OnnxValues> outputs = try_unroll(node, start, kMostUnrolledTrips)) return *std::move(outputs);
    throw;
  }
}

// Scan.

/// Runs the body along the first axis of each of `sequences`, and returns the last states and the stacked outputs.
Values scan(const OnnxNode& node, Scope& outer, const Values& states, const Values& sequences) {
  Graph& graph = outer.graph();
  const Dim length = sequences.front().dim(0);
  for (const Value& sequence : sequences) {
    graph.require(equal(sequence.dim(0), length), {.cause = "the scanned inputs differ in length",
                                                   .remedy = "give them the same extent along their scan axes"});
  }
  outer.contents().note_extents({length});
  LoopStart start{dim_value(graph, length), scalar(graph, DType::kBool, 1)};
  for (const Value& state : states) start.carried.push_back({state});
  const OnnxValues outputs = build_loop(outer, start, [&](Scope& scope, Value number, OnnxValues arguments) {
    for (const Value& sequence : sequences) arguments.push_back({gather(scope.region().adopt(sequence), 0, {number})});
    Iteration iteration{scalar(scope.graph(), DType::kBool, 1),
                        import_body(scope, node.subgraph("body"), arguments, states.size())};
    for (size_t i = states.size(); i < iteration.carried.size(); ++i)
      iteration.stacked.push_back(tensor_of(node, iteration.carried[i]));
    iteration.carried.resize(states.size());
    return iteration;
  });
  Values tensors;
  for (const OnnxValue& output : outputs) tensors.push_back(*output.tensor());
  return tensors;
}

/// Takes the scanned inputs off the end of `inputs`, leaving the states.
Values take_scanned(const OnnxNode& node, Values& inputs) {
  const int64_t count = node.positive_integer("num_scan_inputs");
  if (count > std::ssize(inputs)) node.fail({.cause = "\"num_scan_inputs\" is more than the node has"});
  Values scanned(inputs.end() - count, inputs.end());
  inputs.resize(inputs.size() - count);
  return scanned;
}

Ints one_for_each(const OnnxNode& node, std::string_view name, size_t count) {
  Ints numbers = node.ints(name, Ints(count, 0));
  require_count(node, name, numbers.size(), count);
  return numbers;
}

Values import_scan(const OnnxNode& node) {
  Values states = node.inputs();
  Values sequences = take_scanned(node, states);
  const Ints input_axes = one_for_each(node, "scan_input_axes", sequences.size());
  const Ints input_directions = one_for_each(node, "scan_input_directions", sequences.size());
  for (size_t i = 0; i < sequences.size(); ++i) {
    sequences[i] = move_axis(sequences[i], input_axes[i], 0);
    if (input_directions[i] != 0) sequences[i] = reversed(sequences[i], 0);
  }
  Values outputs = scan(node, node.scope(), states, sequences);
  const std::span<Value> stacked = std::span(outputs).subspan(states.size());
  const Ints output_axes = one_for_each(node, "scan_output_axes", stacked.size());
  const Ints output_directions = one_for_each(node, "scan_output_directions", stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    stacked[i] = move_axis(output_directions[i] != 0 ? reversed(stacked[i], 0) : stacked[i], 0, output_axes[i]);
  }
  return outputs;
}

/// The scan of one entry of an opset 8 batch. Outputs are padded to the full length.
Values scan_entry(const OnnxNode& node, Scope& scope, Value entry) {
  const auto of_entry = [&](Value batch) { return gather(scope.region().adopt(batch), 0, {entry}); };
  Values states;
  for (const Value& input : node.inputs(1)) states.push_back(of_entry(input));
  Values sequences = take_scanned(node, states);
  const Ints directions = one_for_each(node, "directions", sequences.size());
  const Dim full_length = node.input_of_min_rank(node.input_count() - 1, 2).dim(1);
  const Dim length =
      node.has_input(0) ? scope.contents().as_dims(of_entry(node.input_of_rank(0, 1)), kExtents).front() : full_length;
  for (size_t i = 0; i < sequences.size(); ++i) {
    scope.graph().require(
        less_equal(length, sequences[i].dim(resolve_axis(scope.graph(), 0, sequences[i].rank()))),
        {.cause = "a sequence is shorter than its length says", .remedy = "correct \"sequence_lens\""});
    sequences[i] = slice_axis(sequences[i], 0, 0, length);
    if (directions[i] != 0) sequences[i] = reversed(sequences[i], 0);
  }
  Values outputs = scan(node, scope, states, sequences);
  for (Value& stacked : std::span(outputs).subspan(states.size())) {
    Dims after(stacked.rank(), 0);
    after[0] = full_length - stacked.dim(0);
    stacked = pad(stacked, Dims(stacked.rank(), 0), after, 0);
  }
  return outputs;
}

OnnxValues import_batched_scan(const OnnxNode& node) {
  const LoopStart start{dim_value(node.graph(), node.input_of_min_rank(1, 1).dim(0)),
                        scalar(node.graph(), DType::kBool, 1)};
  return build_loop(node.scope(), start, [&](Scope& scope, Value entry, const OnnxValues& /*carried*/) {
    return Iteration{.goes_on = scalar(scope.graph(), DType::kBool, 1), .stacked = scan_entry(node, scope, entry)};
  });
}

constexpr OnnxOperator kOperators[] = {
    {.name = "If", .since = 1, .lower_any = import_if},
    {.name = "Loop", .since = 1, .lower_any = import_loop},
    {.name = "Scan", .since = 8, .lower_any = import_batched_scan},
    {.name = "Scan", .since = 9, .lower = import_scan},
};

}  // namespace

OperatorTable control_flow_operators() { return kOperators; }

}  // namespace camshaft
