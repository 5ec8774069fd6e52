// Operators whose output's size depends on the input's values.
#include "onnx/operators/axes.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

Value flat(Value x) { return reshape(x, {x.element_count()}); }

Values import_non_zero(const OnnxNode& node) {
  const Value x = node.input(0);
  Value rest = node.scope().contents().nonzero_positions(x);
  if (x.rank() == 0) return {full(node.graph(), {DType::kInt64, {0, rest.dim(0)}}, 0)};
  rest = unsqueeze(rest, 0);
  Values coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value extent = dim_value(node.graph(), x.dim(axis));
    coordinates[axis] = mod(rest, extent);
    rest = rest / extent;
  }
  coordinates[0] = rest;
  return {concat(coordinates, 0)};
}

Values import_compress(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value positions = node.scope().contents().nonzero_positions(node.input_of_rank(1, 1));
  return {node.has_attribute("axis") ? gather(x, node.integer("axis"), {positions}) : gather(flat(x), 0, {positions})};
}

/// The order that sorts the rows of a matrix, from one stable sort for each column, last column first.
Value sorting_order(Value rows, int64_t column_count) {
  Value order = iota(rows.graph(), rows.dim(0));
  for (int64_t column = column_count - 1; column >= 0; --column) {
    const Value keys = pick(rows, 1, column);
    const bool is_first = column == column_count - 1;
    const Value positions = sort(is_first ? keys : gather(keys, 0, {order}), 0, false, rows.dim(0)).positions;
    order = is_first ? positions : gather(order, 0, {positions});
  }
  return order;
}

/// The vector that holds `values` at `positions`, which are a permutation.
Value placed(Value values, Value positions) { return scatter(values, 0, {positions}, values, Combiner::kReplace); }

Values import_unique(const OnnxNode& node) {
  Graph& graph = node.graph();
  const bool has_axis = node.has_attribute("axis");
  const Value x = has_axis ? node.input(0) : flat(node.input(0));
  const int axis = node.axis("axis", 0, x.rank());
  Dim column_count = 1;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) column_count *= node.needed_extent(0, other);
  }
  constexpr int64_t kMostColumns = 1 << 16;
  if (column_count.value() > kMostColumns) {
    node.fail({.cause = fmt::format("slices of over {} elements cannot be compared", kMostColumns),
               .remedy = "compare a hash of each"});
  }
  const Value rows = reshape(move_axis(x, axis, 0), {x.dim(axis), column_count});
  const Value order = sorting_order(rows, column_count.value());

  const Value places = iota(graph, rows.dim(0));
  const Value sorted = gather(rows, 0, {order});
  const Value repeats = reduce(equal(sorted, gather(sorted, 0, {max(places - 1, 0)})), {1}, Combiner::kMin, false);
  const Value starts_group = equal(places, 0) | ~repeats;
  const Value groups = prefix(cast(starts_group, DType::kInt64), 0, Combiner::kSum) - 1;
  Value firsts = gather(order, 0, {nonzero(starts_group)});
  Value inverse = placed(groups, order);
  Value counts = scatter(full(graph, firsts.type(), 0), 0, {groups}, full(graph, groups.type(), 1), Combiner::kSum);
  if (!node.flag("sorted", true)) {
    const Sorted by_appearance = sort(firsts, 0, false, firsts.dim(0));
    firsts = by_appearance.values;
    counts = gather(counts, 0, {by_appearance.positions});
    inverse = gather(placed(iota(graph, firsts.dim(0)), by_appearance.positions), 0, {inverse});
  }
  return {gather(x, axis, {firsts}), firsts, inverse, counts};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Compress", .since = 9, .lower = import_compress},
    {.name = "NonZero", .since = 9, .lower = import_non_zero},
    {.name = "Unique", .since = 11, .lower = import_unique},
};

}  // namespace

OperatorTable selection_operators() { return kOperators; }

}  // namespace camshaft
