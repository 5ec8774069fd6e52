#include <algorithm>

#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"
#include "passes/section.h"

namespace camshaft {
namespace {

/// The last axis that the section cuts, if it takes one position of each that it does. Otherwise nothing.
std::optional<int> last_picked_axis(const Section& section, const Dims& dims) {
  std::optional<int> last;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (section.keeps_axis(axis, dims[axis])) continue;
    if (section.sizes[axis] != Dim(1)) return std::nullopt;
    last = axis;
  }
  return last;
}

/// Takes from `x` what `section` takes on the axes up to `last_axis`, and the others whole.
Value pick(Value x, const Section& section, int last_axis) {
  Section leading = Section::whole(x.dims());
  for (int axis = 0; axis <= last_axis; ++axis) leading.copy_axis(axis, section, axis);
  return slice(x, leading);
}

/// Rows of a matmul's reshaped result come from the same rows of its left operand.
Value pick_from_matmul(Value reshaped_product, const Section& section, int last_axis) {
  const Value matmul = reshaped_product.operand(0);
  const Value left = matmul.operand(0);
  Dims left_dims = reshaped_product.dims();
  left_dims.back() = left.dim(1);
  const Dim rows = product(std::span(section.sizes).first(section.sizes.size() - 1));
  const Value picked = reshaped(pick(reshaped(left, left_dims), section, last_axis), {rows, left.dim(1)});
  return reshaped(rebuild(matmul.node(), {picked, matmul.operand(1)}, {rows, matmul.dim(1)}), section.sizes);
}

Value pick_from_reshape(Value x, const Section& section, int last_axis) {
  const Value source = x.operand(0);
  if (!source.has_one_use()) return {};
  if (source.op() == Op::kMatmul && source.rank() == 2 && source.dim(1) == x.dim(-1)) {
    return pick_from_matmul(x, section, last_axis);
  }
  const bool shares_axes = source.rank() > last_axis &&
                           std::equal(x.dims().begin(), x.dims().begin() + last_axis + 1, source.dims().begin());
  return shares_axes ? reshaped(pick(source, section, last_axis), section.sizes) : Value();
}

Value pick_queries(Value attention, const Section& section) {
  Values operands = attention.node().operands();
  operands[0] = pick(operands[0], section, 1);
  if (operands.size() > 3) operands[3] = slice_axis(operands[3], 2, section.starts[1], 1);
  return rebuild(attention.node(), operands, section.sizes);
}

/// The section of `x`, computed from sections of its operands, or null.
Value compute_section(Value x, const Section& section, int last_axis) {
  if (x.op() == Op::kReshape) return pick_from_reshape(x, section, last_axis);
  if (is_attention(x.op()) && last_axis == 1 && section.keeps_axis(0, x.dim(0))) return pick_queries(x, section);
  if (!is_elementwise(x.op()) && !(x.op() == Op::kNormalize && last_axis < axis_of(x.node()))) return {};
  Values operands;
  for (const Value operand : x.node().operands()) operands.push_back(slice(operand, section));
  return rebuild(x.node(), operands, section.sizes);
}

Outcome hoist(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kSlice) return Outcome::no_match();
  const Value x = root.operand(0);
  const Section section = Section::of(root);
  const std::optional<int> last_axis = last_picked_axis(section, x.dims());
  if (!last_axis || *last_axis == x.rank() - 1) return Outcome::no_match();

  // A residual stream is read twice, so two slices of it arrive.
  Values twins;
  for (const Use& use : x.uses()) {
    if (use.user->op() != Op::kSlice || Section::of(use.user->result()) != section) return Outcome::no_match();
    twins.push_back(use.user->result());
  }
  const Value narrow = compute_section(x, section, *last_axis);
  if (!narrow) return Outcome::no_match();
  Outcome outcome = Outcome::no_match();
  for (const Value twin : twins) outcome = rewriter.replace(twin, narrow);
  return outcome;
}

}  // namespace

void hoist_slices(Graph& graph) { canonicalize(graph, {{"hoist_slice", hoist}}); }

}  // namespace camshaft
