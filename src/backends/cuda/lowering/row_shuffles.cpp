// Re-indexing that moves whole rows, such as the shifted windows of a vision transformer.
#include <functional>

#include "backends/cuda/lowering/rewrites.h"
#include "passes/per_channel.h"
#include "passes/section.h"

namespace camshaft::cuda {
namespace {

using Shuffle = std::function<Value(Value)>;

/// `shuffle` of a norm's scaled and shifted result, as the same of the shuffled input. Null if `value` is none.
Value norm_of_shuffled(Value value, const Shuffle& shuffle) {
  if (!value.has_one_use() || value.node().operand_count() == 0) return {};
  const Node& node = value.node();
  const Value source = node.operand(0);
  if (source.rank() == 0 || source.dim(-1) != value.dim(-1)) return {};
  if (node.op() == Op::kReshape)
    return norm_of_shuffled(source, [&](Value x) { return shuffle(reshaped(x, value.dims())); });
  if (node.op() == Op::kNormalize && node.operand_count() == 1 && axis_of(node) == value.rank() - 1) {
    const Value rows = shuffle(source);
    Attributes attributes = node.attributes();
    attributes.set("axis", int64_t{rows.rank() - 1});
    return rebuild(node, {rows}, rows.dims(), attributes);
  }
  if (node.op() != Op::kMap || node.operand_count() != 2 || !is_per_channel(node.operand(1))) return {};
  const Value normed = norm_of_shuffled(source, shuffle);
  if (!normed) return {};
  return rebuild(node, {normed, broadcast(channel_vector(node.operand(1)), normed.dims())}, normed.dims());
}

}  // namespace

Outcome gather_rolled_rows(Rewriter& rewriter, Value root) {
  constexpr int64_t kMostPositions = 4096;
  if (root.op() != Op::kConcat || root.operand(0).op() != Op::kSlice) return Outcome::no_match();
  const int axis = axis_of(root.node());
  const Value source = root.operand(0).operand(0);
  if (axis == root.rank() - 1 || source.dims() != root.dims() || !provably_le(root.dim(axis), kMostPositions))
    return Outcome::no_match();
  Ints positions;
  for (const Value part : root.node().operands()) {
    if (part.op() != Op::kSlice || part.operand(0) != source) return Outcome::no_match();
    const Section section = Section::of(part);
    Section slab = Section::whole(source.dims());
    slab.copy_axis(axis, section, axis);
    if (slab != section || !section.starts[axis].is_constant() || !section.sizes[axis].is_constant())
      return Outcome::no_match();
    for (int64_t i = 0; i < section.sizes[axis].value(); ++i)
      positions.push_back(section.starts[axis].value() + i * section.steps[axis]);
  }
  const Value indices = constant(root.graph(), tensor_of_ints(DType::kInt32, {std::ssize(positions)}, positions));
  return rewriter.replace(root, gather(source, axis, {indices}));
}

Outcome shuffle_rows_before_norm(Rewriter& rewriter, Value root) {
  const Node& node = root.node();
  const bool moves_rows = root.op() == Op::kTranspose ? permutation_of(root).back() == root.rank() - 1
                                                      : root.op() == Op::kGather && node.operand_count() == 2 &&
                                                            axis_of(node) < root.operand(0).rank() - 1;
  if (!moves_rows || root.element_count() != root.operand(0).element_count()) return Outcome::no_match();
  const Value normed = norm_of_shuffled(root.operand(0), [&](Value x) {
    return root.op() == Op::kTranspose ? permuted(x, permutation_of(root))
                                       : gather(x, axis_of(node), {root.operand(1)});
  });
  return normed ? rewriter.replace(root, normed) : Outcome::no_match();
}

}  // namespace camshaft::cuda
