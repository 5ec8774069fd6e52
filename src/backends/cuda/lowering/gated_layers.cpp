// SwiGLU, GEGLU and their like. With their two halves' columns in turn, one epilogue sees both.
#include <algorithm>
#include <cstring>

#include "backends/cuda/lowering/rewrites.h"
#include "backends/cuda/product/form.h"
#include "base/dtypes.h"
#include "ir/builder.h"
#include "passes/per_channel.h"
#include "passes/section.h"

namespace camshaft::cuda {
namespace {

constexpr size_t kMostGateNodes = 16;

/// Some consecutive columns of a matmul by constant halves.
struct Branch {
  Value value;  ///< The matmul itself, or a slice.
  Value matmul;
  int64_t first_column = 0;
  Value bias;  ///< Of all the matmul's columns, if it is added before the slice.
};

bool has_half_weights(Value matmul) {
  return matmul.op() == Op::kMatmul && matmul.rank() == 2 && matmul.operand(1).op() == Op::kConstant &&
         is_half(matmul.operand(1).dtype());
}

std::optional<Branch> as_branch(Value value) {
  if (has_half_weights(value)) return Branch{value, value};
  if (value.op() != Op::kSlice || value.operand(0).uses().size() != 2) return std::nullopt;
  Value whole = value.operand(0);
  const Section section = Section::of(value);
  if (value.element_count() * 2 != whole.element_count() || value.dim(-1) * 2 != whole.dim(-1) ||
      section.steps.back() != 1 || !section.starts.back().is_constant() ||
      std::ranges::any_of(section.steps, [](int64_t step) { return step < 1; })) {
    return std::nullopt;
  }
  Branch branch{.value = value, .first_column = section.starts.back().value()};
  while (whole.op() == Op::kReshape || (adds_bias(whole) && !branch.bias)) {
    if (whole.op() == Op::kMap) branch.bias = channel_vector(whole.operand(1));
    if (!whole.operand(0).has_one_use() || whole.operand(0).rank() == 0 || whole.operand(0).dim(-1) != whole.dim(-1))
      return std::nullopt;
    whole = whole.operand(0);
  }
  branch.matmul = whole;
  return has_half_weights(whole) ? std::optional(branch) : std::nullopt;
}

/// The branches that maps and reshapes combine into `root`, unless something else reads them or a value on the way.
std::vector<Branch> branches_of(Value root) {
  std::vector<Branch> branches;
  Values gate{root};
  for (size_t next = 0; next < gate.size(); ++next) {
    const Value value = gate[next];
    if (const std::optional<Branch> branch = as_branch(value)) {
      branches.push_back(*branch);
      continue;
    }
    if ((value.op() != Op::kMap && value.op() != Op::kReshape) || gate.size() > kMostGateNodes) return {};
    for (const Value operand : value.node().operands()) {
      if (!is_constant(operand) && std::ranges::count(gate, operand) == 0) gate.push_back(operand);
    }
  }
  const auto is_inside = [&](const Use& use) {
    return std::ranges::count(gate, use.user, [](Value x) { return &x.node(); }) > 0;
  };
  const auto stays_inside = [&](Value value) { return value == root || std::ranges::all_of(value.uses(), is_inside); };
  return std::ranges::all_of(gate, stays_inside) ? branches : std::vector<Branch>();
}

Tensor interleaved_weights(const std::vector<Branch>& branches, int64_t columns) {
  const Value first = branches.front().matmul.operand(1);
  Tensor weights(first.dtype(), {2 * columns, first.dim(1).value()});
  const size_t row_bytes = first.dim(1).value() * size_of(first.dtype());
  for (int64_t row = 0; row < 2 * columns; ++row) {
    const Branch& branch = branches[row % 2];
    const auto* source = static_cast<const std::byte*>(constant_of(branch.matmul.operand(1))->data());
    std::memcpy(static_cast<std::byte*>(weights.data()) + row * row_bytes,
                source + (branch.first_column + row / 2) * row_bytes, row_bytes);
  }
  return weights;
}

}  // namespace

Outcome interleave_gated_layer(Rewriter& rewriter, Value root) {
  if (!root.is_map(ScalarFunction::kMul)) return Outcome::no_match();
  const std::vector<Branch> branches = branches_of(root);
  if (branches.size() != 2 || branches[0].matmul.operand(0) != branches[1].matmul.operand(0) ||
      branches[0].value.dim(-1) != branches[1].value.dim(-1)) {
    return Outcome::no_match();
  }
  const Value matmul = branches[0].matmul;
  const int64_t columns = branches[0].value.dim(-1).value();
  if (columns % kPackElements != 0 || matmul.operand(1).element_count() == 0)
    return Outcome::declined("the layer's columns are not whole packs");

  const Value weights = constant(root.graph(), interleaved_weights(branches, columns));
  const Value both = rebuild(matmul.node(), {matmul.operand(0), weights}, {matmul.dim(0), 2 * columns});
  if (branches[1].matmul.dtype() != matmul.dtype()) both.node().set_dtype(0, DType::kFloat32);
  both.node().add_origins(branches[1].matmul.node().origins());
  Values halves;
  for (const Branch& branch : branches) {
    const Value half = slice_axis(both, 1, std::ssize(halves), columns, 2);
    halves.push_back(branch.bias ? half + slice_axis(branch.bias, 0, branch.first_column, columns) : half);
  }
  static_cast<void>(rewriter.replace(branches[0].value, reshape(halves[0], branches[0].value.dims())));
  return rewriter.replace(branches[1].value, reshape(halves[1], branches[1].value.dims()));
}

}  // namespace camshaft::cuda
