#include "ir/trip_axis.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft {
namespace {

Attributes with_later_axes(const Node& node) {
  Attributes attributes = node.attributes();
  const auto later = [](Ints axes) {
    for (int64_t& axis : axes) ++axis;
    return axes;
  };
  const auto after = [](auto first, auto rest) {
    rest.insert(rest.begin(), first);
    return rest;
  };
  for (const auto& [name, value] : node.attributes()) {
    if (name == "axis") attributes.set(name, std::get<int64_t>(value) + 1);
    if (name == "axes") attributes.set(name, later(std::get<Ints>(value)));
    if (name == "permutation") attributes.set(name, after(0, later(std::get<Ints>(value))));
    if (name == "starts" || name == "before") attributes.set(name, after(Dim(0), std::get<Dims>(value)));
    if (name == "steps") attributes.set(name, after(1, std::get<Ints>(value)));
  }
  return attributes;
}

Values add_on_later_axes(const Node& node, const Values& operands, const Dim& trips) {
  Types types = node.result_types();
  for (Type& type : types) type.dims = with_trips(type.dims, trips);
  return operands.front().graph().add(node.op(), operands, with_later_axes(node), std::move(types)).results();
}

/// For a node that treats the entries of its first operand's first axis alike. `dims` are those of one trip's result.
Value add_on_longer_batch(const Node& node, Values operands, const Dims& dims, const Dim& trips) {
  Value& x = operands.front();
  Dims joined(x.dims().begin() + 1, x.dims().end());
  joined.front() *= trips;
  x = reshape(x, joined);
  Type type{node.result().dtype(), dims};
  type.dims.front() *= trips;
  return reshape(x.graph().add(node.op(), operands, node.attributes(), {type}).result(), with_trips(dims, trips));
}

Value add_gather(const Node& node, Value x, Values indices, const Dim& trips) {
  const int axis = axis_of(node);
  const Dims dims = with_trips(node.operand(1).dims(), trips);
  for (Value& index : indices) index = broadcast(index, dims);
  if (x.rank() > node.operand(0).rank()) {
    indices.insert(indices.begin(), iota(x.graph(), dims, 0));
    x = move_axis(x, 0, axis);
  }
  return move_axis(gather(x, axis, indices), axis, 0);
}

}  // namespace

Dims with_trips(Dims dims, const Dim& trips) {
  dims.insert(dims.begin(), trips);
  return dims;
}

bool takes_trip_axis(const Node& node, const std::vector<bool>& operands_vary) {
  switch (node.op()) {
    case Op::kReshape:
    case Op::kTranspose:
    case Op::kBroadcast:
    case Op::kSlice:
    case Op::kConcat:
    case Op::kGather:
    case Op::kReduce:
    case Op::kPrefix:
    case Op::kSort:
    case Op::kPool:
    case Op::kSoftmax:
    case Op::kNormalize:
    case Op::kGroupNorm:
    case Op::kMoments: return true;
    case Op::kPad:
    case Op::kConv: return !operands_vary[1];
    // A batch of matrices that all trips share might be copied for each.
    case Op::kMatmul: return node.result().rank() == 2 || operands_vary[0] == operands_vary[1];
    default: return is_elementwise(node.op());
  }
}

Values add_with_trip_axis(const Node& node, Values operands, const Dim& trips) {
  const Graph::OriginScope origins(operands.front().graph(), node.origins());
  const auto varies = [&](int i) { return operands[i].rank() > node.operand(i).rank(); };
  const Dims& dims = node.result().dims();
  switch (node.op()) {
    case Op::kPool:
    case Op::kGroupNorm:
    case Op::kConv: return {add_on_longer_batch(node, operands, dims, trips)};
    case Op::kMatmul:
      if (!varies(1)) return {add_on_longer_batch(node, operands, dims, trips)};
      if (varies(0)) break;
      return {move_axis(add_on_longer_batch(node, {operands[1], operands[0]}, {dims[1], dims[0]}, trips), 1, 2)};
    case Op::kGather:
      for (int i = 1; i < node.operand_count(); ++i) {
        if (varies(i)) return {add_gather(node, operands[0], {operands.begin() + 1, operands.end()}, trips)};
      }
      break;
    case Op::kPad: break;
    default:
      for (int i = 0; i < node.operand_count(); ++i)
        operands[i] = broadcast(operands[i], with_trips(node.operand(i).dims(), trips));
  }
  return add_on_later_axes(node, operands, trips);
}

}  // namespace camshaft
