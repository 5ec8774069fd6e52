// The builder's reductions, products, windows and data-dependent shapes.
#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "ir/builder.h"
#include "ir/known_contents.h"

namespace camshaft {
namespace {

void require_numbers(Value x, bool allow_bool = false) {
  if (is_float(x.dtype()) || is_integer(x.dtype()) || (allow_bool && x.dtype() == DType::kBool)) return;
  x.graph().fail({fmt::format("this operator is not defined on {} values", name_of(x.dtype())),
                  "cast the input to a numeric type"});
}

/// Gives two matrix operands one type, and returns the type of their product.
DType unify_factors(Value& a, Value& b) {
  require_numbers(a);
  require_numbers(b);
  if (size_of(a.dtype()) == 1 && size_of(b.dtype()) == 1) {
    if (a.dtype() != b.dtype()) {
      a = cast(a, DType::kInt32);
      b = cast(b, DType::kInt32);
    }
    return DType::kInt32;
  }
  if (compute_type(a.dtype()) != compute_type(b.dtype())) {
    a.graph().fail({fmt::format("the operands have different types, {} and {}", name_of(a.dtype()), name_of(b.dtype())),
                    "cast one of them to the other's type"});
  }
  if (a.dtype() != b.dtype()) {
    a = stored_as(a, DType::kFloat32);
    b = stored_as(b, DType::kFloat32);
  }
  return a.dtype();
}

Value with_last_extent(Value x, const Dim& extent, const Problem& problem) {
  Dims dims = x.dims();
  dims.back() = extent;
  return with_dims(x, dims, problem);
}

Dims extended(Dims leading, const Dim& rows, const Dim& columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

Attributes window_attributes(Value x, const Window& window) {
  const size_t rank = window.size.size();
  if (rank == 0 || x.rank() != window.rank() + 2) {
    x.graph().fail({fmt::format("the window has {} axes, but the input has rank {}", rank, x.rank()),
                    "the input needs a batch axis, a channel axis and one axis for each of the window's"});
  }
  if (window.strides.size() != rank || window.dilations.size() != rank || window.pads_before.size() != rank ||
      window.pads_after.size() != rank) {
    x.graph().fail({fmt::format("the strides, dilations and pads do not all describe {} spatial axes", rank),
                    "correct the node's attributes"});
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    if (std::min({window.size[axis], window.strides[axis], window.dilations[axis]}) < 1) {
      x.graph().fail(
          {"the window's sizes, strides and dilations are not all positive", "correct the node's attributes"});
    }
  }
  return {{"size", window.size},
          {"strides", window.strides},
          {"dilations", window.dilations},
          {"pads_before", window.pads_before},
          {"pads_after", window.pads_after}};
}

Dims windowed_dims(Value x, const Window& window, bool transposed, const Dim& channels) {
  Dims dims{x.dim(0)};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = Dim(window.size[axis] - 1) * window.dilations[axis] + 1;
    const Dim padding = window.pads_before[axis] + window.pads_after[axis];
    const Dim& extent = x.dim(axis + 1);
    dims.push_back(transposed ? (extent - 1) * window.strides[axis] + reach - padding
                              : (extent + padding - reach) / window.strides[axis] + 1);
    x.graph().require(
        less_equal(0, dims.back()),
        {fmt::format("spatial axis {} has extent {}, which is too small for a window of {} with padding {}", axis,
                     extent, reach, padding),
         "give a larger input"});
  }
  dims.push_back(channels);
  return dims;
}

Value add_conv(Value x, Value weights, const Window& window, int64_t groups, bool transposed) {
  Graph& graph = x.graph();
  Attributes attributes = window_attributes(x, window);
  if (weights.rank() != x.rank() || groups < 1) {
    graph.fail({fmt::format("weights of rank {} in {} groups do not suit an input of rank {}", weights.rank(), groups,
                            x.rank()),
                "the weights need the input's rank, and at least one group"});
  }
  const DType dtype = unify_factors(x, weights);
  Dims weight_dims = to_dims(window.size);
  weight_dims.insert(weight_dims.begin(), weights.dim(0));
  weight_dims.push_back(weights.dim(-1));
  weights = with_dims(weights, weight_dims,
                      {fmt::format("the weights are not of the kernel shape [{}]", join(window.size)),
                       "correct the node's attributes"});
  graph.require(is_multiple_of(weights.dim(0), groups),
                {fmt::format("{} channels do not divide into {} groups", weights.dim(0), groups),
                 "correct the number of groups"});
  const Dim expected = transposed ? weights.dim(0) : weights.dim(-1) * groups;
  x = with_last_extent(x, expected,
                       {fmt::format("the input has {} channels, but the weights expect {}", x.dim(-1), expected),
                        "give the input that many channels, on axis 1"});
  attributes.set("groups", groups);
  attributes.set("transposed", int64_t{transposed});
  Dims dims = windowed_dims(x, window, transposed, transposed ? weights.dim(-1) * groups : weights.dim(0));
  return add_value(Op::kConv, {x, weights}, std::move(attributes), {dtype, std::move(dims)});
}

DType combined_type(Value x, Combiner combiner) {
  if (combiner == Combiner::kArgMin || combiner == Combiner::kArgMax) return DType::kInt64;
  return combiner == Combiner::kSum || combiner == Combiner::kProduct ? compute_type(x.dtype()) : x.dtype();
}

}  // namespace

Value reduce(Value x, const Ints& axes, Combiner combiner, bool keep_axes) {
  const bool finds_position = combiner == Combiner::kArgMin || combiner == Combiner::kArgMax;
  check(combiner != Combiner::kReplace && (!finds_position || axes.size() == 1), "the combiner suits the reduction");
  require_numbers(x, combiner == Combiner::kMin || combiner == Combiner::kMax);
  Ints sorted;
  for (const int64_t axis : axes) sorted.push_back(resolve_axis(x.graph(), axis, x.rank()));
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());

  Dims kept = x.dims();
  Dims dropped = x.dims();
  for (auto axis = sorted.rbegin(); axis != sorted.rend(); ++axis) {
    kept[*axis] = 1;
    dropped.erase(dropped.begin() + *axis);
  }
  const Type type{combined_type(x, combiner), kept};
  const Value reduced =
      kept == x.dims() && !finds_position
          ? stored_as(x, type.dtype)
          : add_value(Op::kReduce, {x}, {{"axes", sorted}, {"combiner", static_cast<int64_t>(combiner)}}, type);
  return keep_axes ? reduced : reshape(reduced, dropped);
}

Value prefix(Value x, int64_t axis, Combiner combiner) {
  check(combiner == Combiner::kSum || combiner == Combiner::kProduct, "a prefix is a sum or product");
  require_numbers(x);
  return add_value(
      Op::kPrefix, {x},
      {{"axis", int64_t{resolve_axis(x.graph(), axis, x.rank())}}, {"combiner", static_cast<int64_t>(combiner)}},
      {combined_type(x, combiner), x.dims()});
}

Sorted sort(Value x, int64_t axis, bool descending, const Dim& count) {
  if (x.dtype() != DType::kString) require_numbers(x, true);
  const int position = resolve_axis(x.graph(), axis, x.rank());
  x.graph().require(both(less_equal(0, count), less_equal(count, x.dim(position))),
                    {fmt::format("{} elements are asked for along an axis of {}", count, x.dim(position)),
                     "ask for no more than the axis has"});
  Dims dims = x.dims();
  dims[position] = count;
  const Node& node = x.graph().add(Op::kSort, {x}, {{"axis", int64_t{position}}, {"descending", int64_t{descending}}},
                                   {{x.dtype(), dims}, {DType::kInt64, dims}});
  return {node.result(0), node.result(1)};
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    a.graph().fail({"a matrix product has a scalar operand", "use Mul to scale by a number"});
  Value result =
      matmul_transposed(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 0) : move_axis(b, -1, -2));
  if (a.rank() == 1) result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

Value matmul_transposed(Value a, Value b) {
  if (a.rank() < 2 || b.rank() < 2)
    a.graph().fail({"a matrix product has an operand of rank under 2", "give both operands two axes"});
  const DType dtype = unify_factors(a, b);
  const Dim depth = expression_size(a.dim(-1)) < expression_size(b.dim(-1)) ? a.dim(-1) : b.dim(-1);
  if (a.dim(-1) != b.dim(-1)) {
    const Problem problem{
        fmt::format("the inner dimensions of the matrix product differ: {} and {}", a.dim(-1), b.dim(-1)),
        "the first operand needs as many columns as the second has rows"};
    a = with_last_extent(a, depth, problem);
    b = with_last_extent(b, depth, problem);
  }
  const Dims a_batch(a.dims().begin(), a.dims().end() - 2);
  const Dims b_batch(b.dims().begin(), b.dims().end() - 2);
  const Dims batch = broadcast_dims(a.graph(), a_batch, b_batch);
  const Dim m = a.dim(-2);
  const Dim n = b.dim(-2);
  if (product(b_batch) == 1) {
    const Dim rows = product(a_batch) * m;
    return reshape(add_value(Op::kMatmul, {reshape(a, {rows, depth}), reshape(b, {n, depth})}, {}, {dtype, {rows, n}}),
                   extended(batch, m, n));
  }
  return add_value(Op::kMatmul, {broadcast(a, extended(batch, m, depth)), broadcast(b, extended(batch, n, depth))}, {},
                   {dtype, extended(batch, m, n)});
}

Value conv(Value x, Value weights, const Window& window, int64_t groups) {
  return add_conv(x, weights, window, groups, false);
}

Value conv_transposed(Value x, Value weights, const Window& window, int64_t groups) {
  return add_conv(x, weights, window, groups, true);
}

Value pool(Value x, const Window& window, Combiner combiner) {
  check(combiner == Combiner::kMax || combiner == Combiner::kSum, "a pool is a maximum or sum");
  require_numbers(x);
  Attributes attributes = window_attributes(x, window);
  attributes.set("combiner", static_cast<int64_t>(combiner));
  return add_value(Op::kPool, {x}, std::move(attributes),
                   {combined_type(x, combiner), windowed_dims(x, window, false, x.dim(-1))});
}

Dims read_dims(Value x, Interval range, const std::string& name) {
  if (auto contents = known_contents(x)) return *std::move(contents);
  if (!is_integer(x.dtype()) && x.dtype() != DType::kBool) {
    x.graph().fail({fmt::format("sizes are given as {}", name_of(x.dtype())), "cast them to int64"});
  }
  if (const Tensor* tensor = constant_of(x)) return to_dims(to_ints(*tensor));
  const auto count = x.element_count().constant();
  constexpr int64_t kMostSymbols = 1 << 16;
  if (!count || *count > kMostSymbols) {
    x.graph().fail(
        {fmt::format("a tensor of sizes has {} elements", x.element_count()), "give it a fixed, small length"});
  }
  Dims symbols;
  for (int64_t i = 0; i < *count; ++i)
    symbols.push_back(Dim::symbol(*count == 1 ? name : fmt::format("{}[{}]", name, i), range));
  if (!symbols.empty()) x.graph().add(Op::kReadDim, {x}, {{"defines", symbols}}, {});
  return symbols;
}

Value nonzero(Value mask) {
  check(mask.rank() == 1 && mask.dtype() == DType::kBool, "nonzero takes a bool vector");
  const Node& node = mask.graph().add(Op::kNonZero, {mask}, {}, {{DType::kInt64, mask.dims()}, {DType::kInt64, {}}});
  const Interval range{0, std::clamp<int64_t>(mask.dim(0).bounds().max, 0, kMaxExtent)};
  return slice_axis(node.result(0), 0, 0, read_dims(node.result(1), range, "count").front());
}

Value nms(Value boxes, Value eligible, Value limit, Value threshold) {
  check(boxes.dtype() == DType::kFloat32 && boxes.rank() == 3 && eligible.dtype() == DType::kBool,
        "nms has boxes and flags");
  const Dims dims{boxes.dim(0), boxes.dim(1)};
  eligible =
      with_dims(eligible, dims, {"the scores and boxes differ in number", "give one score for each box and class"});
  return add_value(
      Op::kNms,
      {boxes, eligible, reshape(cast(limit, DType::kInt64), {}), reshape(cast(threshold, DType::kFloat32), {})}, {},
      {DType::kBool, dims});
}

}  // namespace camshaft
