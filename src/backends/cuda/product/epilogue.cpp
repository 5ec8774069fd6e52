#include "backends/cuda/product/epilogue.h"

#include <algorithm>

#include "ir/builder.h"
#include "plan/elemental.h"

namespace camshaft::cuda {
namespace {

/// The one node of the group that uses `value`, or null.
const Node* only_user(const KernelGroup& group, Value value) {
  const Node* user = nullptr;
  for (const Node* node : group.nodes) {
    const auto uses = std::count(node->operands().begin(), node->operands().end(), value);
    if (uses > 1 || (uses == 1 && user != nullptr)) return nullptr;
    if (uses == 1) user = node;
  }
  return value == group.outputs.front() ? nullptr : user;
}

/// Takes `map`, the next node after epilogue.end, if the libraries can.
bool absorb(const KernelGroup& group, const Node& map, LibraryEpilogue& epilogue) {
  if (epilogue.relu || map.operand_count() != 2) return false;
  const Value other = map.operand(map.operand(0) == epilogue.end ? 1 : 0);
  const DType dtype = map.result().dtype();
  if (dtype != group.anchor->operand(0).dtype()) return false;
  if (function_of(map) == ScalarFunction::kMax) return epilogue.relu = uniform_value(other) == 0.0;
  if (function_of(map) != ScalarFunction::kAdd) return false;

  const Value product = group.anchor->result();
  const Dim column = Dim::index("column", product.dim(-1));
  const Dim position = Dim::index("row", product.element_count() / product.dim(-1)) * product.dim(-1) + column;
  ElementalProgram program(group);
  const int number = program.element_at_position(other, position);
  const Instruction& read = program.instructions()[number];
  if (read.kind != Instruction::Kind::kLoad || read.condition != 1 || read.dtype != dtype) return false;
  std::optional<int>& slot = read.index == column ? epilogue.bias : epilogue.residual;
  if (slot || (read.index != column && read.index != position)) return false;
  slot = read.slot;
  return true;
}

LibraryEpilogue longest_library_epilogue(const KernelGroup& group) {
  LibraryEpilogue epilogue{.end = group.anchor->result()};
  while (const Node* next = only_user(group, epilogue.end)) {
    if (next->op() != Op::kReshape && !absorb(group, *next, epilogue)) break;
    epilogue.end = next->result();
  }
  return epilogue;
}

}  // namespace

Epilogue describe_epilogue(const KernelGroup& group, Value source) {
  constexpr int kExpensiveMapInstructions = 9;
  const Value output = group.outputs.front();
  Epilogue epilogue{.library = longest_library_epilogue(group), .bytes = static_cast<int>(size_of(output.dtype()))};
  for (const Node* node : group.nodes) {
    if (node->op() == Op::kMap)
      epilogue.instructions += info_of(function_of(*node)).expensive ? kExpensiveMapInstructions : 1;
  }
  for (const Value input : group.inputs) {
    if (input != source && input.element_count() == output.element_count())
      epilogue.bytes += static_cast<int>(size_of(input.dtype()));
  }
  if (group.summary == nullptr && group.outputs.size() > 1)
    epilogue.bytes += static_cast<int>(size_of(group.outputs[1].dtype()));
  if (!group.pairs.empty()) {
    epilogue.instructions /= 2;
    epilogue.bytes /= 2;
  }
  return epilogue;
}

}  // namespace camshaft::cuda
