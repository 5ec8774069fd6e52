#include "onnx/scope.h"

#include "base/limits.h"
#include "base/work.h"
#include "onnx/model_limits.h"
#include "onnx/protobuf.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

OriginRef origin_of(const NodeSyntax& node, int opset, const OnnxValues& inputs) {
  auto origin = std::make_shared<Origin>(Origin{.name = node.name, .op_type = node.op_type, .opset = opset});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* tensor = inputs[i].tensor();
    if (tensor != nullptr) origin->inputs.push_back({static_cast<int>(i), node.inputs[i], tensor->type()});
  }
  return origin;
}

/// Makes a node the current one of its region, for a while.
class CurrentNode {
 public:
  CurrentNode(Region& region, OriginRef origin) : region_(region), outer_(region.origin()) {
    // check_inlined_size() cannot foresee unrolled loops, or graphs that are passed to functions.
    if (++region.tally().nodes > kMaxOnnxNodes) abandon_work(too_many_nodes());
    if (region.tally().open_nodes > kMaxNesting) abandon_work(nested_too_deep());
    count_work(kStepsPerNode);
    ++region.tally().open_nodes;
    region.set_origin(std::move(origin));
  }
  CurrentNode(const CurrentNode&) = delete;
  CurrentNode& operator=(const CurrentNode&) = delete;
  ~CurrentNode() {
    --region_.tally().open_nodes;
    region_.set_origin(outer_);
  }

 private:
  Region& region_;
  OriginRef outer_;
};

}  // namespace

Region::Region(Region* outer) : outer_(outer), contents_(*graph_, outer != nullptr ? &outer->contents_ : nullptr) {
  if (outer != nullptr) set_origin(outer->origin_);
}

void Region::set_origin(OriginRef origin) {
  origin_ = std::move(origin);
  origin_scope_.reset();
  if (origin_) origin_scope_.emplace(*graph_, Origins{origin_});
}

/// What is known of a value is known inside too, so only the rest becomes a parameter.
Value Region::capture(Value outer_value) {
  if (const Tensor* tensor = constant_of(outer_value)) return constant(*graph_, *tensor);
  if (const std::optional<Dims> known = known_contents(outer_value)) {
    return dim_value(*graph_, *known, *to_constants(outer_value.dims()), outer_value.dtype());
  }
  if (is_small(outer_value.type())) {
    if (const auto tensor = outer_->contents_.try_constant(outer_value)) return constant(*graph_, *tensor);
  }
  captures_.push_back(outer_value);
  return graph_->add_parameter(outer_value.type());
}

Value Region::adopt(Value value) {
  if (&value.graph() == graph_.get()) return value;
  const Value outer_value = outer_->adopt(value);
  Value& adopted = adopted_[outer_value];
  if (!adopted) adopted = capture(outer_value);
  return adopted;
}

OnnxValue Region::adopt(OnnxValue value) {
  // A loop's body would otherwise take each element apart, and pack them again in every trip.
  constexpr size_t kMostAdoptedElements = 32;
  if (const ListedSequence* listed = value.listed();
      listed != nullptr && listed->elements.size() > kMostAdoptedElements) {
    const Value first = listed->elements.front();
    const auto is_alike = [&](Value element) { return element.dims() == first.dims(); };
    if (&first.graph() != graph_.get() && std::ranges::all_of(listed->elements, is_alike))
      value.content = pack(first.graph(), value);
  }
  if (value.is_present) value.is_present = adopt(value.is_present);
  if (auto* tensor = std::get_if<Value>(&value.content)) {
    *tensor = adopt(*tensor);
  } else if (auto* listed = std::get_if<ListedSequence>(&value.content)) {
    for (Value& element : listed->elements) element = adopt(element);
  } else if (auto* packed = std::get_if<PackedSequence>(&value.content)) {
    packed->data = adopt(packed->data);
    packed->table = adopt(packed->table);
  }
  return value;
}

bool Region::is_visible_outside(const Dim& dim, const Dims& own_symbols) const {
  Dims symbols;
  collect_symbols(dim, symbols);
  return std::ranges::none_of(symbols, [&](const Dim& symbol) {
    return graph_->definer_of(symbol) != nullptr || std::ranges::count(own_symbols, symbol) > 0;
  });
}

std::unique_ptr<Graph> Region::finish(Values results) {
  origin_scope_.reset();
  graph_->set_results(std::move(results));
  graph_->remove_dead_nodes();
  return std::move(graph_);
}

const OnnxValue* Scope::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

OnnxValue Scope::lookup(const std::string& name) {
  if (const OnnxValue* own = find(name)) return *own;
  for (const Scope* scope = outer_; scope != nullptr; scope = scope->outer_) {
    if (const OnnxValue* value = scope->find(name)) return region_.adopt(*value);
  }
  graph().fail(undefined_name(name));
}

OnnxValues Scope::inline_call(const FunctionSyntax& function, const NodeSyntax& call, const OnnxValues& inputs) {
  return Scope(region_, function.opsets, functions_).import_graph(instantiate(function, call), inputs);
}

OnnxValues Scope::lower(const NodeSyntax& node, int opset, const OnnxValues& inputs) {
  if (const FunctionSyntax* function = find_function(functions_, node)) return inline_call(*function, node, inputs);
  if (const OnnxOperator* row = find_operator(node.domain, node.op_type, opset)) {
    const OnnxNode view(node, opset, inputs, *this);
    if (row->lower_any != nullptr) return row->lower_any(view);
    OnnxValues outputs;
    for (const Value& output : row->lower(view)) outputs.push_back(output ? OnnxValue{output} : OnnxValue());
    return outputs;
  }
  std::vector<TypeSyntax> types;
  for (const OnnxValue& input : inputs) types.push_back(input.is_omitted() ? TypeSyntax() : type_syntax_of(input));
  std::optional<FunctionSyntax> function = standard_function(node, opset, types);
  if (!function) {
    // Some definitions need extents as numbers, so a run's shapes may yet help.
    const Problem problem =
        invalid_model("ONNX's definition of the operator does not cover these inputs and attributes");
    throw Undecided({.need = Deferred::Need::kShape, .follows_from_shapes = true},
                    {diagnose(region_.origin(), problem)});
  }
  function->opsets.insert(opsets_.begin(), opsets_.end());
  return inline_call(*function, node, inputs);
}

void Scope::define_outputs(const NodeSyntax& node, OnnxValues outputs) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= outputs.size() || outputs[i].is_omitted()) {
      graph().fail(
          invalid_model(fmt::format("the operator has no output {}, which the node names \"{}\"", i, node.outputs[i])));
    }
    if (auto* tensor = std::get_if<Value>(&outputs[i].content)) {
      check_rank(node.outputs[i], tensor->rank());
      *tensor = contents().settled(*tensor);
    }
    define(node.outputs[i], std::move(outputs[i]));
  }
}

void Scope::import_node(const NodeSyntax& node) {
  const int opset = opset_of(node, opsets_);
  OnnxValues inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? OnnxValue() : lookup(name));
  const CurrentNode current(region_, origin_of(node, opset, inputs));
  try {
    define_outputs(node, lower(node, opset, inputs));
  } catch (const Error& error) {
    // The layers below the graph, such as the arithmetic of Dims, do not know which node they serve.
    const Diagnostic& first = error.diagnostics().front();
    if (!first.op_type.empty()) throw;
    graph().fail({.cause = first.cause, .remedy = first.remedy});
  }
}

OnnxValues Scope::import_graph(const GraphSyntax& graph, std::span<const OnnxValue> arguments) {
  if (arguments.size() > graph.inputs.size()) {
    this->graph().fail(invalid_model(
        fmt::format("the node passes {} values to a body that takes {}", arguments.size(), graph.inputs.size())));
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    define(graph.inputs[i].name, i < arguments.size() ? arguments[i] : OnnxValue());
  for (const auto& [name, tensor] : graph.initializers) {
    const OnnxValue* given = find(name);
    if (given == nullptr || given->is_omitted()) define(name, {constant(this->graph(), tensor)});
  }
  for (const NodeSyntax& node : graph.nodes) import_node(node);
  OnnxValues outputs;
  for (const ValueSyntax& output : graph.outputs) outputs.push_back(lookup(output.name));
  return outputs;
}

int opset_of(const NodeSyntax& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found == opsets.end() ? 1 : found->second;
}

TypeSyntax type_syntax_of(const OnnxValue& value) {
  TypeSyntax type{
      .is_optional = static_cast<bool>(value.is_present), .is_sequence = value.is_sequence(), .dtype = value.dtype()};
  if (const Value* tensor = value.tensor()) {
    type.shape.emplace();
    for (const Dim& dim : tensor->dims()) type.shape->push_back({.number = dim.constant()});
  } else if (const std::optional<SharedDims> shared = layout_of(value).shared_dims) {
    type.shape.emplace(shared->size());
  }
  return type;
}

Problem invalid_model(std::string cause) {
  return {.cause = std::move(cause), .remedy = "the model is invalid: check it with onnx.checker, and export it again"};
}

Problem undefined_name(const std::string& name) {
  return {.cause = fmt::format("\"{}\" is used, but no node, initializer or graph input defines it", name),
          .remedy = "a node was removed or renamed by an edit: mend that edit, or export the model again"};
}

}  // namespace camshaft
