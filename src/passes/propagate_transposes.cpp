#include <algorithm>

#include "ir/builder.h"
#include "ir/composites.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

/// A node's work with its data in another axis order.
struct Reordered {
  Values operands;  ///< Reordered already.
  Attributes attributes;
  Ints order;  ///< Axis i of the new result is axis order[i] of the old.
};

Ints renumbered(Ints axes, const Ints& order) {
  axes = permute(inverse_permutation(order), axes);
  std::ranges::sort(axes);
  return axes;
}

/// The indexed axes must stay together. The indices' own axes take their place.
std::optional<Reordered> reorder_gather(const Node& node, const Ints& order) {
  const int axis = axis_of(node);
  const int index_count = node.operand_count() - 1;
  const int index_rank = node.operand(1).rank();
  const auto is_indexed = [&](int64_t old_axis) { return old_axis >= axis && old_axis < axis + index_count; };
  const auto first = std::ranges::find_if(order, is_indexed);
  if (!std::all_of(first, first + index_count, is_indexed)) return std::nullopt;

  Reordered result{{permuted(node.operand(0), order)}, {{"axis", int64_t{first - order.begin()}}}, {}};
  for (auto old_axis = order.begin(); old_axis != order.end(); ++old_axis) {
    for (int i = 0; old_axis == first && i < index_rank; ++i) result.order.push_back(axis + i);
    if (is_indexed(*old_axis)) {
      result.operands.push_back(node.operand(static_cast<int>(1 + *old_axis - axis)));
    } else {
      result.order.push_back(*old_axis < axis ? *old_axis : *old_axis + index_rank - index_count);
    }
  }
  return result;
}

/// The node's attributes for data in another order, if it works as well in that order.
std::optional<Attributes> reorder_attributes(const Node& node, const Ints& order) {
  Attributes attributes = node.attributes();
  const int64_t last = std::ssize(order) - 1;
  const int64_t axis = attributes.find("axis") != nullptr ? axis_of(node) : 0;
  const int64_t new_axis = inverse_permutation(order)[axis];
  switch (node.op()) {
    case Op::kMap:
    case Op::kQuantize:
    case Op::kDequantize:
    case Op::kBroadcast: return attributes;
    case Op::kPad: attributes.set("before", permute(attributes.dims("before"), order)); return attributes;
    case Op::kReduce: attributes.set("axes", renumbered(attributes.ints("axes"), order)); return attributes;
    case Op::kSlice:
      attributes.set("starts", permute(attributes.dims("starts"), order));
      attributes.set("steps", permute(attributes.ints("steps"), order));
      return attributes;
    case Op::kNormalize:
      if (*std::min_element(order.begin() + axis, order.end()) < axis) return std::nullopt;
      return attributes;
    case Op::kGroupNorm:
      if (order[0] != 0 || new_axis != last) return std::nullopt;
      break;
    case Op::kSoftmax:
    case Op::kPrefix:
      if (axis == last && new_axis != last) return std::nullopt;  // Contiguous rows are worth a transpose.
      break;
    case Op::kConcat: break;
    default: return std::nullopt;
  }
  attributes.set("axis", new_axis);
  return attributes;
}

/// `order` applies to the first operand, and to all that have its axes.
std::optional<Reordered> reorder(const Node& node, const Ints& order) {
  if (node.op() == Op::kGather) return reorder_gather(node, order);
  std::optional<Attributes> attributes = reorder_attributes(node, order);
  if (!attributes) return std::nullopt;
  Values operands = node.operands();
  for (Value& operand : std::span(operands).first(node.op() == Op::kPad ? 1 : operands.size())) {
    operand = permuted(operand, order);
  }
  return Reordered{std::move(operands), std::move(*attributes), order};
}

Value build(const Node& node, const Reordered& reordered) {
  return rebuild(node, reordered.operands, permute(node.result().dims(), reordered.order), reordered.attributes);
}

/// A transpose that would move a full-size tensor at run time.
bool is_costly_transpose(Value value) {
  return value.op() == Op::kTranspose && value.operand(0).op() != Op::kBroadcast && !is_constant_expression(value);
}

/// Whether the value could be finished in the kernel of the product that it comes from.
bool is_open_epilogue(Value value) { return value.has_one_use() && is_epilogue(value); }

/// Whether to transpose a node's result and not its operands, where that takes as many transposes. The result's may
/// yet cancel, so it is worth it unless the result is the graph's, or a product would be parted from its epilogue.
bool wins_tie(Value root) {
  const Values& operands = root.node().operands();
  const auto is_returned = [](const Use& use) { return use.user->op() == Op::kReturn; };
  const auto parts_product = [](Value x) {
    return is_costly_transpose(x) && x.has_one_use() && is_open_epilogue(x.operand(0));
  };
  return std::ranges::none_of(root.uses(), is_returned) &&
         (std::ranges::any_of(operands, parts_product) || std::ranges::none_of(operands, is_open_epilogue));
}

/// f(transpose(x), y)  ->  transpose(f(x, inverse_transpose(y)))
Outcome sink_transpose(Rewriter& rewriter, Value root) {
  const Node& node = root.node();
  const bool joins_operands = is_elementwise(root.op()) || root.op() == Op::kConcat;
  const auto data =
      std::span(node.operands()).first(joins_operands || node.operands().empty() ? node.operand_count() : 1);
  const auto lead = std::ranges::find_if(data, is_costly_transpose);
  if (lead == data.end()) return Outcome::no_match();
  const auto allowance = std::ranges::count_if(data, is_costly_transpose) - (wins_tie(root) ? 0 : 1);
  const std::optional<Reordered> reordered = reorder(node, inverse_permutation(permutation_of(*lead)));
  if (!reordered) return Outcome::no_match();
  if (joins_operands && std::ranges::count_if(reordered->operands, is_costly_transpose) > allowance) {
    return Outcome::declined("the other operands would need more transposes");
  }
  // After a broadcast the transpose is left plain: moved back before it, it would be lost to the nodes that follow.
  const Value result = build(node, *reordered);
  const Ints back = inverse_permutation(reordered->order);
  return rewriter.replace(root, root.op() == Op::kBroadcast ? transpose(result, back) : permuted(result, back));
}

bool is_reshaped_transpose(Value value) { return value.op() == Op::kReshape && is_costly_transpose(value.operand(0)); }

/// f(reshape(transpose(x)))  ->  reshape(transpose(f(x))), as for the activation after a pixel shuffle.
Outcome sink_reshaped_transpose(Rewriter& rewriter, Value root) {
  if (!is_elementwise(root.op())) return Outcome::no_match();
  Values operands = root.node().operands();
  const auto lead = std::ranges::find_if(operands, is_reshaped_transpose);
  if (lead == operands.end()) return Outcome::no_match();
  const Value moved = lead->operand(0);
  for (Value& operand : operands) {
    operand = permuted(reshaped(operand, moved.dims()), inverse_permutation(permutation_of(moved)));
    if (operand.op() == Op::kTranspose) return Outcome::declined("another operand would need a transpose");
  }
  const Value mapped = rebuild(root.node(), operands, moved.operand(0).dims());
  return rewriter.replace(root, reshaped(permuted(mapped, permutation_of(moved)), root.dims()));
}

/// A matmul treats all rows alike, so an exchange of the batch and sequence axes can come after it. Sequence-first
/// attention layers have one on each side.
Outcome sink_through_matmul(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kMatmul || root.rank() != 2 || !is_reshaped_transpose(root.operand(0))) {
    return Outcome::no_match();
  }
  const Value rows = root.operand(0);
  const Value moved = rows.operand(0);
  if (moved.rank() < 3) return Outcome::no_match();
  Ints exchange = first_axes(moved.rank());
  std::swap(exchange[0], exchange[1]);
  if (permutation_of(moved) != exchange || moved.dim(0) * moved.dim(1) != rows.dim(0)) return Outcome::no_match();
  const Value product = rebuild(root.node(), {reshaped(moved.operand(0), rows.dims()), root.operand(1)}, root.dims());
  const Value unfolded = reshaped(product, {moved.dim(1), moved.dim(0), root.dim(1)});
  return rewriter.replace(root, reshaped(permuted(unfolded, {1, 0, 2}), root.dims()));
}

/// A layer norm over the spatial axes of a channels-last image is an instance norm.
Outcome sink_through_instance_norm(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kNormalize || root.operand(0).op() != Op::kTranspose) return Outcome::no_match();
  const Ints& permutation = permutation_of(root.operand(0));
  const Attributes& attributes = root.node().attributes();
  if (!attributes.flag("centered") || axis_of(root.node()) != 2 || root.rank() < 4 || permutation[0] != 0 ||
      permutation[1] != root.rank() - 1 || !provably_le(1, root.dim(1))) {
    return Outcome::no_match();
  }
  const Value normalized = group_norm(root.operand(0).operand(0), -1, root.dim(1), attributes.real("epsilon"));
  return rewriter.replace(root, permuted(normalized, permutation));
}

/// Whether the node is known to make more elements than it reads.
bool enlarges(Value value) {
  if (value.op() == Op::kPad) return true;
  return value.op() == Op::kGather && value.rank() == value.operand(0).rank() && value.node().operand_count() == 2 &&
         provably_le(value.operand(0).dim(axis_of(value.node())), value.dim(axis_of(value.node())));
}

/// transpose(f(x))  ->  f(transpose(x)), where x is smaller, or where that transposes only constants.
Outcome hoist_transpose(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kTranspose || !root.operand(0).has_one_use()) return Outcome::no_match();
  const Value x = root.operand(0);
  if (!enlarges(x) && !is_elementwise(x.op()) && x.op() != Op::kConcat) return Outcome::no_match();
  if (x.op() == Op::kConcat && x.node().operand_count() > 128) return Outcome::no_match();
  const auto moves_for_free = [](Value operand) {
    return operand.op() == Op::kTranspose || operand.op() == Op::kBroadcast || is_constant_expression(operand);
  };
  if (!enlarges(x) && !std::ranges::all_of(x.node().operands(), moves_for_free)) return Outcome::no_match();
  const std::optional<Reordered> reordered = reorder(x.node(), permutation_of(root));
  if (!reordered || (!enlarges(x) && std::ranges::any_of(reordered->operands, is_costly_transpose))) {
    return Outcome::no_match();
  }
  return rewriter.replace(root, build(x.node(), *reordered));
}

}  // namespace

void propagate_transposes(Graph& graph) {
  // One sweep from the inputs carries each transpose as far as it can go. It must not be repeated: the transposes that
  // it gives to the other operands of a map would be carried back.
  apply_rules_once(graph, {{"simplify_rearrangement", simplify_rearrangement},
                           {"sink_transpose", sink_transpose},
                           {"sink_reshaped_transpose", sink_reshaped_transpose},
                           {"sink_through_matmul", sink_through_matmul},

                           {"sink_through_instance_norm", sink_through_instance_norm}});
  canonicalize(graph, {{"hoist_transpose", hoist_transpose}});
}

}  // namespace camshaft
