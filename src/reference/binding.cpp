#include "reference/binding.h"

#include <algorithm>

#include "base/check.h"
#include "base/text.h"

namespace camshaft {
namespace {

bool fits(const Shape& shape, const Dims& dims, const Bindings& bindings) {
  return std::equal(shape.begin(), shape.end(), dims.begin(), dims.end(), [&](int64_t extent, const Dim& dim) {
    return !bindings.can_evaluate(dim) || bindings.evaluate(dim) == extent;
  });
}

std::string describe_misfit(const Shape& shape, const Dims& dims, const Bindings& bindings) {
  return fmt::format("has shape [{}], but [{}] was expected", join(shape),
                     join(dims, ", ", [&](const Dim& dim) { return to_string(bindings.apply_to(dim)); }));
}

}  // namespace

void bind_parameters(const Graph& graph, std::span<const Shape> shapes, Bindings& bindings) {
  const Values& parameters = graph.parameters();
  if (shapes.size() != parameters.size()) {
    throw Error(fmt::format("the graph takes {} inputs, but {} were given", parameters.size(), shapes.size()));
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims& dims = parameters[i].dims();
    for (size_t axis = 0; axis < std::min(dims.size(), shapes[i].size()); ++axis) {
      if (dims[axis].is_symbol() && !bindings.find(dims[axis])) bindings.bind(dims[axis], shapes[i][axis]);
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (fits(shapes[i], parameters[i].dims(), bindings)) continue;
    throw Error(fmt::format("input {} {}", i, describe_misfit(shapes[i], parameters[i].dims(), bindings)));
  }
}

void bind_results(const Node& node, std::span<const Shape> shapes, Bindings& bindings) {
  const Types& types = node.result_types();
  check(shapes.size() == types.size(), "a node gives one tensor for each result");
  Dims unbound(node.defined_symbols().begin(), node.defined_symbols().end());
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims& dims = types[i].dims;
    for (size_t axis = 0; axis < std::min(dims.size(), shapes[i].size()); ++axis) {
      if (std::erase(unbound, dims[axis]) > 0) bindings.bind(dims[axis], shapes[i][axis]);
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (fits(shapes[i], types[i].dims, bindings)) continue;
    const std::string cause = fmt::format("result {} {}", i, describe_misfit(shapes[i], types[i].dims, bindings));
    throw Error(diagnose(node.origin(), {.cause = cause, .remedy = "check the shapes that this node gives"}, bindings));
  }
}

void bind_read_dims(const Node& read_dim, const Tensor& host_operand, Bindings& bindings) {
  const std::span<const Dim> symbols = read_dim.defined_symbols();
  const Ints values = to_ints(host_operand);
  check(values.size() == symbols.size(), "read_dim defines one symbol for each element");
  for (size_t i = 0; i < values.size(); ++i) {
    const Interval range = symbols[i].bounds();
    if (values[i] < range.min || values[i] > range.max) {
      const Problem problem{
          .cause = fmt::format("{} is {}, which is outside [{}, {}]", symbols[i], values[i], range.min, range.max),
          .remedy = "check the values that this node's sizes are computed from"};
      throw Error(diagnose(read_dim.origin(), problem, bindings));
    }
    bindings.bind(symbols[i], values[i]);
  }
}

Shape shape_after_no_trips(const Node& loop, int result, const Bindings& bindings) {
  const std::span<const Dim> defined = loop.defined_symbols();
  Shape shape;
  for (const Dim& dim : loop.result(result).dims()) {
    const bool is_open = std::ranges::any_of(defined, [&](const Dim& symbol) { return mentions(dim, symbol); });
    shape.push_back(is_open ? 0 : bindings.evaluate(dim));
  }
  return shape;
}

std::vector<Shape> shapes_of(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes;
  shapes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

PendingGuards::PendingGuards(const Graph& graph) {
  for (const Guard& guard : graph.guards()) waiting_.push_back(&guard);
}

void PendingGuards::enforce_ready(const Bindings& bindings) {
  std::erase_if(waiting_, [&](const Guard* guard) {
    if (!bindings.can_evaluate(guard->condition)) return false;
    enforce(*guard, bindings);
    return true;
  });
}

}  // namespace camshaft
