// The builder's re-indexing, gather and scatter.
#include <algorithm>

#include "base/axis_range.h"
#include "base/check.h"
#include "base/text.h"
#include "ir/builder.h"
#include "ir/known_contents.h"

namespace camshaft {
namespace {

std::string text_of(const Dims& dims) { return to_string(std::span(dims)); }

/// Whether `capped` is min(x, c) for some c above 1, and so is 1 exactly when x is. Position tables are cut so.
bool is_capped(const Dim& capped, const Dim& x) {
  const Atom* atom = capped.as_atom();
  return atom != nullptr && atom->kind == Atom::Kind::kMin && atom->operands[0] == x &&
         provably_le(2, atom->operands[1]);
}

bool must_be_equal(const Dim& a, const Dim& b) { return is_capped(a, b) || is_capped(b, a); }

/// Whether a guard that was added lately says so. Without this, each layer of a decoder whose caches have unnamed axes
/// would lengthen the formula for the batch size.
bool is_required_equal(const Graph& graph, const Dim& a, const Dim& b) {
  constexpr size_t kRecentGuards = 32;
  if (!(a.is_symbol() || b.is_symbol()) || a.is_constant() || b.is_constant()) return false;
  const std::span<const Guard> guards = graph.guards();
  return std::ranges::count(guards.last(std::min(guards.size(), kRecentGuards)), equal(a, b), &Guard::condition) > 0;
}

/// Of two equal extents, whether `a` is the one that is less likely to be met again.
bool is_own_symbol(const Dim& a, const Dim& b) {
  return a.is_symbol() && (!b.is_symbol() || b.as_atom()->serial < a.as_atom()->serial);
}

Values broadcast_indices(Value x, int axis, const Values& indices) {
  Graph& graph = x.graph();
  if (indices.empty() || axis + std::ssize(indices) > x.rank()) {
    graph.fail({fmt::format("{} axes from axis {} are indexed in a tensor of rank {}", indices.size(), axis, x.rank()),
                "give at most one index for each axis"});
  }
  Dims dims;
  for (const Value index : indices) {
    if (!is_integer(index.dtype()))
      graph.fail({fmt::format("the indices are {}", name_of(index.dtype())), "cast them to int64"});
    dims = broadcast_dims(graph, dims, index.dims());
  }
  Values stretched;
  for (const Value index : indices) stretched.push_back(broadcast(index, dims));
  return stretched;
}

Dims gathered_dims(Value x, int axis, const Values& indices) {
  Dims dims(x.dims().begin(), x.dims().begin() + axis);
  dims.insert(dims.end(), indices.front().dims().begin(), indices.front().dims().end());
  dims.insert(dims.end(), x.dims().begin() + axis + std::ssize(indices), x.dims().end());
  return dims;
}

/// `value` as `dtype`, which may only be another way to store it.
Value matching(Value value, DType dtype) {
  if (compute_type(value.dtype()) != compute_type(dtype)) {
    value.graph().fail(
        {fmt::format("the inputs have different types, {} and {}", name_of(dtype), name_of(value.dtype())),
         "cast one of them to the other's type"});
  }
  return stored_as(value, dtype);
}

}  // namespace

int resolve_axis(const Graph& graph, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    graph.fail(
        {fmt::format("axis {} does not exist in a tensor of rank {}", axis, rank),
         rank > 0 ? fmt::format("use an axis from {} to {}", -rank, rank - 1) : "give the input at least one axis"});
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Value reshape(Value x, const Dims& dims) {
  if (x.dims() == dims) return x;
  Dim valid = equal(x.element_count(), product(dims));
  for (const Dim& dim : dims) valid = both(valid, less_equal(0, dim));
  if (!provably(valid)) {
    x.graph().require(valid,
                      {fmt::format("a tensor of shape {} cannot be reshaped to {}", text_of(x.dims()), text_of(dims)),
                       "give input sizes for which both shapes have the same number of elements"});
  }
  if (x.op() == Op::kReshape) x = x.operand(0);
  if (x.dims() == dims) return x;
  const auto shape = to_constants(dims);
  if (const Tensor* tensor = constant_of(x); tensor != nullptr && shape)
    return constant(x.graph(), tensor->reshaped(*shape));
  return add_value(Op::kReshape, {x}, {}, {x.dtype(), dims});
}

Value unsqueeze(Value x, int64_t axis) {
  Dims dims = x.dims();
  dims.insert(dims.begin() + resolve_axis(x.graph(), axis, x.rank() + 1), 1);
  return reshape(x, dims);
}

Value squeeze(Value x, int64_t axis) {
  const int position = resolve_axis(x.graph(), axis, x.rank());
  Dims dims = x.dims();
  x.graph().require(equal(dims[position], 1),
                    {fmt::format("axis {} has extent {}, so it cannot be removed", position, dims[position]),
                     "only an axis of extent 1 can be squeezed"});
  dims.erase(dims.begin() + position);
  return reshape(x, dims);
}

Value with_dims(Value x, const Dims& dims, const Problem& problem) {
  if (x.dims() == dims) return x;
  if (x.rank() != std::ssize(dims)) x.graph().fail(problem);
  for (int axis = 0; axis < x.rank(); ++axis) x.graph().require(equal(x.dim(axis), dims[axis]), problem);
  return add_value(Op::kReshape, {x}, {}, {x.dtype(), dims});
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) inverse.at(permutation[axis]) = static_cast<int64_t>(axis);
  return inverse;
}

Value transpose(Value x, const Ints& permutation) {
  const Ints identity = axis_range(0, x.rank());
  if (!std::is_permutation(identity.begin(), identity.end(), permutation.begin(), permutation.end())) {
    x.graph().fail({fmt::format("[{}] is not an order of the input's {} axes", join(permutation), x.rank()),
                    "name each axis once"});
  }
  if (permutation == identity) return x;
  if (x.op() == Op::kTranspose) {
    Ints composed;
    for (const int64_t axis : permutation) composed.push_back(x.node().attributes().ints("permutation")[axis]);
    return transpose(x.operand(0), composed);
  }
  Dims dims;
  for (const int64_t axis : permutation) dims.push_back(x.dims()[axis]);
  return add_value(Op::kTranspose, {x}, {{"permutation", permutation}}, {x.dtype(), std::move(dims)});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  const int moved = resolve_axis(x.graph(), from, x.rank());
  Ints permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + resolve_axis(x.graph(), to, x.rank()), moved);
  return transpose(x, permutation);
}

Dims broadcast_dims(Graph& graph, const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_dims(graph, b, a);
  Dims dims = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& dim = dims[a.size() - b.size() + i];
    if (dim == b[i] || b[i] == 1) continue;
    if (is_required_equal(graph, dim, b[i])) {
      if (is_own_symbol(dim, b[i])) dim = b[i];
      continue;
    }
    const bool is_tied = must_be_equal(dim, b[i]);
    const Dim valid = is_tied ? equal(dim, b[i]) : either(equal(dim, b[i]), either(equal(dim, 1), equal(b[i], 1)));
    if (!provably(valid)) {
      graph.require(
          valid, {fmt::format("the shapes {} and {} do not broadcast: {} is not {}", text_of(a), text_of(b), dim, b[i]),
                  "give input sizes that make these extents equal, or one of them 1"});
    }
    dim = is_tied ? (is_capped(dim, b[i]) ? b[i] : dim) : broadcast_extent(dim, b[i]);
  }
  return dims;
}

Value broadcast(Value x, const Dims& dims) {
  if (x.dims() == dims) return x;
  const auto problem = [&] {
    return Problem{fmt::format("the shape {} does not broadcast to {}", text_of(x.dims()), text_of(dims)),
                   "each extent must equal its counterpart, or be 1"};
  };
  if (x.rank() > std::ssize(dims)) x.graph().fail(problem());
  Dims aligned(dims.size() - x.rank(), 1);
  aligned.insert(aligned.end(), x.dims().begin(), x.dims().end());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dim& extent = aligned[axis];
    if (extent == dims[axis] || extent == 1) continue;
    const bool is_tied =
        must_be_equal(extent, dims[axis]) || provably_different(extent, 1) || provably_equal(extent, dims[axis]);
    if (!is_tied && !dims[axis].is_constant() && !provably_different(dims[axis], 1) &&
        broadcast_extent(extent, dims[axis]) == dims[axis]) {
      continue;  // broadcast_dims() made the target, and has guarded it.
    }
    x.graph().require(is_tied ? equal(extent, dims[axis]) : either(equal(extent, dims[axis]), equal(extent, 1)),
                      problem());
    if (is_tied) extent = dims[axis];
  }
  if (x.op() == Op::kBroadcast && std::equal(x.dims().rbegin(), x.dims().rend(), aligned.rbegin()))
    return broadcast(x.operand(0), dims);
  const Value source = reshape(x, aligned);
  return aligned == dims ? source : add_value(Op::kBroadcast, {source}, {}, {x.dtype(), dims});
}

Value slice(Value x, const Dims& starts, const Dims& sizes, const Ints& steps) {
  check(std::ssize(starts) == x.rank() && sizes.size() == starts.size() && steps.size() == starts.size(),
        "a slice describes every axis");
  Ints strides = steps;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (provably_le(sizes[axis], 1)) strides[axis] = 1;
  }
  if (sizes == x.dims() && starts == Dims(x.rank(), 0) && strides == Ints(x.rank(), 1)) return x;
  return add_value(Op::kSlice, {x}, {{"starts", starts}, {"steps", strides}}, {x.dtype(), sizes});
}

Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& size, int64_t step) {
  const int position = resolve_axis(x.graph(), axis, x.rank());
  Dims starts(x.rank(), 0);
  Dims sizes = x.dims();
  Ints steps(x.rank(), 1);
  starts[position] = start;
  sizes[position] = size;
  steps[position] = step;
  return slice(x, starts, sizes, steps);
}

Value pad(Value x, const Dims& before, const Dims& after, Operand fill) {
  check(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(), "a pad describes every axis");
  Dims dims = x.dims();
  for (int axis = 0; axis < x.rank(); ++axis) dims[axis] += before[axis] + after[axis];
  if (dims == x.dims()) return x;
  Value filler;
  if (const auto* number = std::get_if<double>(&fill.held)) {
    filler = scalar(x.graph(), x.dtype(), *number);
  } else if (const auto* integer = std::get_if<int64_t>(&fill.held)) {
    filler = integer_scalar(x.graph(), x.dtype(), *integer);
  } else {
    filler = matching(reshape(std::get<Value>(fill.held), {}), x.dtype());
  }
  return add_value(Op::kPad, {x, filler}, {{"before", before}}, {x.dtype(), std::move(dims)});
}

Value concat(const Values& parts, int64_t axis) {
  check(!parts.empty(), "a concat has parts");
  const Value first = parts.front();
  Graph& graph = first.graph();
  const int position = resolve_axis(graph, axis, first.rank());
  const auto mismatch = [&](Value part) {
    return Problem{fmt::format("shapes {} and {} cannot be joined along axis {}", text_of(first.dims()),
                               text_of(part.dims()), position),
                   "the inputs must agree on every other axis"};
  };
  Type type = first.type();
  for (const Value part : parts) {
    if (part.rank() != first.rank()) graph.fail(mismatch(part));
    if (part.dtype() != type.dtype) type.dtype = compute_type(type.dtype);
    for (int other = 0; other < part.rank(); ++other) {
      if (expression_size(part.dim(other)) < expression_size(type.dims[other])) type.dims[other] = part.dim(other);
    }
  }
  Values operands;
  Dim total = 0;
  for (Value part : parts) {
    type.dims[position] = part.dim(position);
    if (part.dims() != type.dims) part = with_dims(part, type.dims, mismatch(part));
    part = matching(part, type.dtype);
    total += part.dim(position);
    if (part.dim(position) != 0) operands.push_back(part);
  }
  type.dims[position] = total;
  if (operands.empty()) return reshape(matching(first, type.dtype), type.dims);
  if (operands.size() == 1) return operands.front();
  return add_value(Op::kConcat, std::move(operands), {{"axis", int64_t{position}}}, std::move(type));
}

Value pick(Value x, int64_t axis, const Dim& position) { return squeeze(slice_axis(x, axis, position, 1), axis); }

Value stack(const Values& parts, int64_t axis) {
  Values rows;
  for (const Value& part : parts) rows.push_back(unsqueeze(part, axis));
  return concat(rows, axis);
}

Value gather(Value x, int64_t axis, const Values& indices) {
  const int position = resolve_axis(x.graph(), axis, x.rank());
  Values operands = broadcast_indices(x, position, indices);
  Dims dims = gathered_dims(x, position, operands);
  const Dim wanted = product(dims);
  const Dim available = product(std::span(x.dims()).subspan(position, indices.size()));
  x.graph().require(either(less(0, available), less_equal(wanted, 0)),
                    {"an empty axis is indexed", "give the input at least one element along that axis"});
  operands.insert(operands.begin(), x);
  return add_value(Op::kGather, std::move(operands), {{"axis", int64_t{position}}}, {x.dtype(), std::move(dims)});
}

namespace {

Value add_scatter(Value x, int64_t axis, const Values& indices, Value updates, Combiner combiner,
                  Attributes attributes) {
  const int position = resolve_axis(x.graph(), axis, x.rank());
  Values operands = broadcast_indices(x, position, indices);
  const Dims dims = gathered_dims(x, position, operands);
  updates = with_dims(
      matching(updates, x.dtype()), dims,
      {fmt::format("the updates have shape {}, but the indices select {}", text_of(updates.dims()), text_of(dims)),
       "give one update for each selected element"});
  operands.insert(operands.begin(), {x, updates});
  attributes.set("axis", int64_t{position});
  attributes.set("combiner", static_cast<int64_t>(combiner));
  return add_value(Op::kScatter, std::move(operands), std::move(attributes), x.type());
}

}  // namespace

Value scatter(Value x, int64_t axis, const Values& indices, Value updates, Combiner combiner) {
  return add_scatter(x, axis, indices, updates, combiner, {});
}

Value scatter_distinct(Value x, int64_t axis, const Values& indices, Value updates, Attributes hints) {
  hints.set("distinct", int64_t{1});
  return add_scatter(x, axis, indices, updates, Combiner::kReplace, std::move(hints));
}

}  // namespace camshaft
