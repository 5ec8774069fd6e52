#include "onnx/operators/axes.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_gather(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int axis = node.axis("axis", 0, x.rank());
  const std::optional<Dims> known = known_contents(indices);
  if (!known || known->size() != 1) return {gather(x, axis, {indices})};

  // One known index is a slice, which fuses and aliases more easily.
  const Dim& index = known->front();
  const Dim& extent = x.dim(axis);
  node.require(both(less_equal(-extent, index), less(index, extent)),
               {.cause = fmt::format("index {} is out of range for axis {}, of extent {}", index, axis, extent),
                .remedy = "give an input that is longer along that axis"});
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + axis), indices.rank(), 1);
  return {reshape(slice_axis(x, axis, select(less(index, 0), index + extent, index), 1), dims)};
}

/// For the operators that pair each index with its own position on the other axes.
Values element_indices(const OnnxNode& node, Value x) {
  const Value indices = node.input_of_rank(1, x.rank());
  const int indexed_axis = node.axis("axis", 0, x.rank());
  Values all;
  for (int axis = 0; axis < x.rank(); ++axis)
    all.push_back(axis == indexed_axis ? indices : iota(node.graph(), indices.dims(), axis));
  return all;
}

/// For the operators whose last axis of indices is a coordinate.
Values coordinate_indices(const OnnxNode& node, int64_t batch_rank) {
  const Value indices = node.input_of_min_rank(1, 1);
  const int64_t length = node.needed_extent(1, -1);
  if (batch_rank < 0 || batch_rank >= indices.rank() || length < 1 || batch_rank + length > node.input(0).rank()) {
    node.fail({.cause = fmt::format("coordinates of length {} after {} batch axes do not suit the inputs", length,
                                    batch_rank)});
  }
  Values all;
  for (int axis = 0; axis < batch_rank; ++axis)
    all.push_back(iota(node.graph(), dims_between(indices, 0, indices.rank() - 1), axis));
  for (int64_t i = 0; i < length; ++i) all.push_back(pick(indices, -1, i));
  return all;
}

Values import_gather_elements(const OnnxNode& node) {
  return {gather(node.input(0), 0, element_indices(node, node.input(0)))};
}

Values import_gather_nd(const OnnxNode& node) {
  return {gather(node.input(0), 0, coordinate_indices(node, node.integer("batch_dims", 0)))};
}

Combiner reduction_of(const OnnxNode& node) {
  const bool is_bool = node.input(0).dtype() == DType::kBool;
  const auto combiner = node.choice<Combiner>("reduction", {{"none", Combiner::kReplace},
                                                            {"add", is_bool ? Combiner::kMax : Combiner::kSum},
                                                            {"mul", is_bool ? Combiner::kMin : Combiner::kProduct},
                                                            {"max", Combiner::kMax},
                                                            {"min", Combiner::kMin}});
  const DType dtype = node.input(0).dtype();
  if (combiner != Combiner::kReplace && (is_opaque(dtype) || dtype == DType::kString)) {
    node.fail({.cause = fmt::format("{} values cannot be combined by a reduction", name_of(dtype))});
  }
  return combiner;
}

Values import_scatter_elements(const OnnxNode& node) {
  const Value x = node.input(0);
  return {scatter(x, 0, element_indices(node, x), node.input(2), reduction_of(node))};
}

Values import_scatter_nd(const OnnxNode& node) {
  return {scatter(node.input(0), 0, coordinate_indices(node, 0), node.input(2), reduction_of(node))};
}

Values import_one_hot(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value indices = cast(node.input(0), DType::kInt64);
  const Dim depth = node.as_dims(cast(node.scalar_input(1), DType::kInt64), kExtents).front();
  const Value values =
      with_dims(node.input(2), {2}, {.cause = "\"values\" must be a vector of two", .remedy = "give [off, on]"});
  const int axis = node.axis("axis", -1, indices.rank() + 1);
  const Value positions = select(less(indices, 0), indices + dim_value(graph, depth), indices);
  const Value is_on = equal(unsqueeze(positions, axis), along_axis(iota(graph, depth), axis, indices.rank() + 1));
  return {select(is_on, pick(values, 0, 1), pick(values, 0, 0))};
}

Values import_trilu(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  const Dims matrix{x.dim(-2), x.dim(-1)};
  const Value offsets = iota(node.graph(), matrix, 1) - iota(node.graph(), matrix, 0);
  const Operand diagonal = node.has_input(1) ? Operand(node.scalar_input(1)) : 0;
  return {select(node.flag("upper", true) ? less_equal(diagonal, offsets) : less_equal(offsets, diagonal), x, 0)};
}

Values import_reverse_sequence(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  const int batch_axis = node.axis("batch_axis", 1, 2);
  const int time_axis = node.axis("time_axis", 0, 2);
  if (batch_axis == time_axis) node.fail({.cause = "the batch axis and the time axis are the same"});
  const Value given =
      with_dims(node.input(1), {x.dim(batch_axis)},
                {.cause = "\"sequence_lens\" does not match the batch", .remedy = "give one length a sequence"});
  const Value lengths = along_axis(given, batch_axis, 2);
  const Dims grid = dims_between(x, 0, 2);
  Values indices{iota(node.graph(), grid, 0), iota(node.graph(), grid, 1)};
  const Value time = indices[time_axis];
  indices[time_axis] = select(less(time, lengths), lengths - 1 - time, time);
  return {gather(x, 0, indices)};
}

/// For each position on the indices' leading axes, the rows that their last axis names.
Values import_gather_topk(const OnnxNode& node) {
  const int axis = node.input_of_min_rank(1, 1).rank() - 1;
  const Value x = node.input_of_min_rank(0, axis + 1);
  Dims dims = dims_between(x, 0, axis);
  dims.push_back(node.input(1).dim(axis));
  Values indices;
  for (int leading = 0; leading < axis; ++leading) indices.push_back(iota(node.graph(), dims, leading));
  indices.push_back(input_with_dims(node, 1, dims));
  return {gather(x, 0, indices)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Gather", .since = 1, .lower = import_gather},
    {.name = "GatherElements", .since = 11, .lower = import_gather_elements},
    {.name = "GatherND", .since = 11, .lower = import_gather_nd},
    {.name = "OneHot", .since = 9, .lower = import_one_hot},
    {.name = "ReverseSequence", .since = 10, .lower = import_reverse_sequence},
    {.name = "Scatter", .since = 9, .lower = import_scatter_elements},
    {.name = "ScatterElements", .since = 11, .lower = import_scatter_elements},
    {.name = "ScatterND", .since = 11, .lower = import_scatter_nd},
    {.name = "Trilu", .since = 14, .lower = import_trilu},
    {.name = "Trilu", .lower = import_trilu, .domain = kMicrosoftDomain},
    {.name = "GatherTopk", .lower = import_gather_topk, .domain = kAnyDomain},
};

}  // namespace

OperatorTable indexing_operators() { return kOperators; }

}  // namespace camshaft
