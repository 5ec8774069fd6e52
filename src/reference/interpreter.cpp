#include "reference/interpreter.h"

#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "base/work.h"
#include "calls/custom_operators.h"
#include "calls/host_calls.h"
#include "ir/composites.h"
#include "reference/binding.h"
#include "reference/routines.h"
#include "reference/steered_interpreter.h"

namespace camshaft {
namespace {

/// A graph with its order worked out, so that a loop's body can run many times.
class GraphRunner {
 public:
  explicit GraphRunner(const Graph& graph)
      : graph_(graph), order_(graph.ordered_nodes()), last_user_(graph.id_limit(), nullptr) {
    for (const Node* node : order_) {
      last_user_[node->id()] = node;
      for (const Value& operand : node->operands()) last_user_[operand.node().id()] = node;
    }
    for (const Value& result : graph.results()) last_user_[result.node().id()] = nullptr;
  }

  Tensors run(std::span<const Tensor> arguments, Bindings bindings, const Observer& observer = {},
              const Evaluator& evaluator = evaluate) const {
    bind_parameters(graph_, shapes_of(arguments), bindings);
    PendingGuards guards(graph_);
    guards.enforce_ready(bindings);
    std::vector<Tensors> results(graph_.id_limit());
    for (size_t i = 0; i < arguments.size(); ++i) results[graph_.parameters()[i].node().id()] = {checked(arguments, i)};

    for (const Node* node : order_) {
      if (node->op() != Op::kParameter) {
        results[node->id()] = evaluator(*node, tensors_of(node->operands(), results), bindings);
      }
      if (!node->defined_symbols().empty()) guards.enforce_ready(bindings);
      if (observer) observer(*node, results[node->id()]);
      release_after(*node, results);
    }
    return tensors_of(graph_.results(), results);
  }

 private:
  const Tensor& checked(std::span<const Tensor> arguments, size_t i) const {
    const DType expected = graph_.parameters()[i].dtype();
    if (arguments[i].dtype() == expected) return arguments[i];
    throw Error(
        fmt::format("input {} is {}, but {} was expected", i, name_of(arguments[i].dtype()), name_of(expected)));
  }

  static Tensors tensors_of(const Values& values, const std::vector<Tensors>& results) {
    Tensors tensors;
    tensors.reserve(values.size());
    for (const Value& value : values) tensors.push_back(results[value.node().id()][value.index()]);
    return tensors;
  }

  void release_after(const Node& node, std::vector<Tensors>& results) const {
    for (const Value& operand : node.operands()) {
      if (last_user_[operand.node().id()] == &node) results[operand.node().id()].clear();
    }
    if (last_user_[node.id()] == &node) results[node.id()].clear();
  }

  const Graph& graph_;
  std::vector<Node*> order_;
  std::vector<const Node*> last_user_;  ///< By node id. Null for the nodes that give the graph's results.
};

bool truth_of(const Tensor& condition) { return condition.elements<bool>()[0]; }
int64_t integer_of(const Tensor& scalar) { return to_ints(scalar).front(); }
Tensor int64_scalar(int64_t value) { return tensor_of_ints(DType::kInt64, {}, {&value, 1}); }

/// One tensor from each trip of a loop, along a new first axis.
Tensor stack(Tensors parts) {
  const Shape shape = parts.front().shape();
  Shape row = shape;
  row.insert(row.begin(), 1);
  for (Tensor& part : parts) {
    if (part.shape() != shape) {
      throw Error(fmt::format("a scan output has shape [{}] in the first iteration and [{}] in a later one",
                              join(shape), join(part.shape())),
                  "give the output one shape in every iteration, or collect it in a sequence");
    }
    part = part.reshaped(row);
  }
  return reference::concat(parts, 0);
}

Tensors run_loop(const Node& loop, std::span<const Tensor> operands, const Bindings& bindings) {
  const auto carried_count = static_cast<int>(loop.attributes().integer("carried_count"));
  const GraphRunner body(*loop.regions().front());
  const int64_t trip_limit = integer_of(operands[0]);
  bool go_on = truth_of(operands[1]);
  Tensors arguments(operands.begin() + 1, operands.end());
  std::vector<Tensors> to_stack(loop.result_count() - carried_count);
  for (int64_t trip = 0; go_on && trip < trip_limit; ++trip) {
    count_work(kStepsPerNode);
    arguments[0] = int64_scalar(trip);
    const Tensors results = body.run(arguments, bindings);
    go_on = truth_of(results[0]);
    std::copy_n(results.begin() + 1, carried_count, arguments.begin() + 1);
    for (size_t i = 0; i < to_stack.size(); ++i) to_stack[i].push_back(results[1 + carried_count + i]);
  }

  Tensors results(arguments.begin() + 1, arguments.begin() + 1 + carried_count);
  for (Tensors& parts : to_stack) {
    const auto index = static_cast<int>(results.size());
    results.push_back(parts.empty() ? Tensor(loop.result(index).dtype(), shape_after_no_trips(loop, index, bindings))
                                    : stack(std::move(parts)));
  }
  return results;
}

/// An if, loop or call, whose results decide their own shapes.
Tensors run_open_ended(const Node& node, std::span<const Tensor> operands, Bindings& bindings) {
  Tensors results;
  if (node.op() == Op::kIf) {
    results = interpret(*node.regions()[truth_of(operands[0]) ? 0 : 1], operands.subspan(1), bindings);
  } else if (node.op() == Op::kLoop) {
    results = run_loop(node, operands, bindings);
  } else if (is_custom_call(node)) {
    results =
        run_custom_call(node, operands, bindings, [](DType dtype, const Shape& shape) { return Tensor(dtype, shape); });
  } else {
    results = host_function_named(node.attributes().text("callee"))(node.attributes(), operands);
  }
  bind_results(node, shapes_of(results), bindings);
  return results;
}

Tensors run_definition(const Node& composite, std::span<const Tensor> operands, const Bindings& bindings) {
  Graph definition;
  const Graph::OriginScope scope(definition, composite.origins());
  for (const Value& operand : composite.operands()) definition.add_parameter(operand.type());
  definition.set_results(expand_composite(composite, definition.parameters()));
  return interpret(definition, operands, bindings);
}

reference::ConcreteWindow concrete_window(const Node& node, const Bindings& bindings) {
  const Window window = window_of(node);
  return {window.size, window.strides, window.dilations, bindings.evaluate(window.pads_before)};
}

/// For count_work(). A multiplication within a product takes far less than a step.
int64_t steps_to_compute(const Node& node, std::span<const Tensor> x, const Shape& shape) {
  constexpr double kTermsPerStep = 16;
  if (node.op() == Op::kReshape) return 0;
  double terms = 0;
  if (node.op() == Op::kMatmul) terms = static_cast<double>(x[0].shape().back());
  if (node.op() == Op::kConv) terms = static_cast<double>(element_count(std::span(x[1].shape()).subspan(1)));
  if (node.op() == Op::kPool) terms = kTermsPerStep * static_cast<double>(element_count(window_of(node).size));
  if (node.op() == Op::kNms) terms = static_cast<double>(x[0].element_count());
  const double steps = static_cast<double>(element_count(shape)) * std::max(1.0, terms / kTermsPerStep);
  return static_cast<int64_t>(std::min(steps, 0x1p62));
}

Tensor compute_one_result(const Node& node, std::span<const Tensor> x, const Bindings& bindings) {
  const Attributes& attributes = node.attributes();
  const DType dtype = node.result().dtype();
  const Shape shape = bindings.evaluate(node.result().dims());
  count_work(steps_to_compute(node, x, shape));
  const auto numbers = [&](std::string_view name) { return bindings.evaluate(attributes.dims(name)); };
  switch (node.op()) {
    case Op::kIota: return reference::iota(shape[0]);
    case Op::kDimValue: return tensor_of_ints(dtype, shape, numbers("values"));
    case Op::kRandomKey: return int64_scalar(reference::random_key());
    case Op::kMap: return reference::map(function_of(node), x, dtype);
    case Op::kReshape: return x[0].reshaped(shape);
    case Op::kTranspose: return reference::transpose(x[0], attributes.ints("permutation"));
    case Op::kBroadcast: return reference::broadcast(x[0], shape);
    case Op::kSlice: return reference::slice(x[0], numbers("starts"), attributes.ints("steps"), shape);
    case Op::kPad: return reference::pad(x[0], x[1], numbers("before"), shape);
    case Op::kConcat: return reference::concat(x, axis_of(node));
    case Op::kGather: return reference::gather(x[0], axis_of(node), x.subspan(1));
    case Op::kScatter: return reference::scatter(x[0], x[1], axis_of(node), x.subspan(2), combiner_of(node));
    case Op::kReduce: return reference::reduce(x[0], attributes.ints("axes"), combiner_of(node), dtype);
    case Op::kPrefix: return reference::prefix(x[0], axis_of(node), combiner_of(node), dtype);
    case Op::kMatmul: return reference::matmul(x[0], x[1], dtype);
    case Op::kConv:
      return reference::conv(x[0], x[1], concrete_window(node, bindings), attributes.integer("groups"),
                             attributes.flag("transposed"), dtype, shape);
    case Op::kPool: return reference::pool(x[0], concrete_window(node, bindings), combiner_of(node), dtype, shape);
    case Op::kNms: return reference::nms(x[0], x[1], integer_of(x[2]), static_cast<float>(to_doubles(x[3]).front()));
    default: fail_internal(fmt::format("{} is not a node that computes", name_of(node.op())));
  }
}

Tensors compute(const Node& node, std::span<const Tensor> operands, Bindings& bindings) {
  if (is_composite(node.op())) return run_definition(node, operands, bindings);
  switch (node.op()) {
    case Op::kConstant: return {node.attributes().tensor("value")};
    case Op::kSort:
      return reference::sort(operands[0], axis_of(node), node.attributes().flag("descending"),
                             bindings.evaluate(node.result().dim(axis_of(node))));
    case Op::kNonZero: return reference::nonzero(operands[0]);
    case Op::kReadDim: bind_read_dims(node, operands[0], bindings); return {};
    case Op::kIf:
    case Op::kLoop:
    case Op::kCall: return run_open_ended(node, operands, bindings);
    default: return {compute_one_result(node, operands, bindings)};
  }
}

}  // namespace

Tensors evaluate(const Node& node, std::span<const Tensor> operands, Bindings& bindings) {
  count_work(kStepsPerNode);
  try {
    return compute(node, operands, bindings);
  } catch (const Error& error) {
    // The routines know nothing of nodes. An error from within a region already names its own.
    const Diagnostic& first = error.diagnostics().front();
    if (!first.op_type.empty() || !node.origin()) throw;
    throw Error(diagnose(node.origin(), {.cause = first.cause, .remedy = first.remedy}, bindings));
  }
}

Tensors interpret(const Graph& graph, std::span<const Tensor> arguments, Bindings bindings, const Observer& observer) {
  return GraphRunner(graph).run(arguments, std::move(bindings), observer);
}

Tensors interpret_steered(const Graph& graph, std::span<const Tensor> arguments, const Evaluator& evaluator,
                          const Observer& observer) {
  return GraphRunner(graph).run(arguments, {}, observer, evaluator);
}

}  // namespace camshaft
