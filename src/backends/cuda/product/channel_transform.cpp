#include "backends/cuda/product/channel_transform.h"

#include <algorithm>

#include "backends/cuda/product/matrix_layout.h"
#include "plan/elemental.h"

namespace camshaft::cuda {

std::optional<Dim> transformed_images(Value operand) {
  bool has_constant_terms = false;
  for (Value value = operand; value.has_one_use();) {
    if (value.op() == Op::kReshape) {
      value = value.operand(0);
      continue;
    }
    if (value.op() != Op::kMap) break;
    Values full_size;
    for (const Value argument : value.node().operands()) {
      if (argument.op() != Op::kBroadcast) {
        full_size.push_back(argument);
      } else if (argument.operand(0).op() == Op::kConstant) {
        has_constant_terms = true;
      } else if (value.rank() > 2 && operand.dim(0) % value.dim(0) == 0) {
        return value.dim(0);
      }
    }
    if (full_size.size() != 1) break;
    value = full_size.front();
  }
  return has_constant_terms ? std::optional(Dim(1)) : std::nullopt;
}

std::optional<ChannelTransform> channel_transform(const KernelGroup& group) {
  const Value operand = group.anchor->operand(0);
  const std::optional<Dim> images = transformed_images(operand);
  if (!images) return std::nullopt;
  const Dims dims{*images, operand.dim(0) / *images, operand.dim(1)};
  const Dim pixel = Dim::index("pixel", dims[1]);
  const Dim position = linearize({Dim::index("image", dims[0]), pixel, Dim::index("channel", dims[2])}, dims);
  ElementalProgram program(group);
  program.element_at_position(operand, position);

  Value source;
  std::optional<Dim> stride;
  for (const Instruction& instruction : program.instructions()) {
    // The kernel knows the image and channel only while it loads.
    const bool only_loads = instruction.kind == Instruction::Kind::kLoad ||
                            instruction.kind == Instruction::Kind::kLiteral ||
                            instruction.kind == Instruction::Kind::kMap;
    if (!only_loads) return std::nullopt;
    if (!mentions(instruction.index, pixel) && !mentions(instruction.condition, pixel)) continue;
    const Spacing spacing = group.input_spacing(instruction.slot);
    if (source || instruction.index != spacing.distance_to(position) || instruction.condition != 1) return std::nullopt;
    stride = row_stride(spacing, operand.dim(0), operand.dim(1));
    source = group.inputs[instruction.slot];
  }
  const auto reads_source = [&](const Instruction& load) {
    return load.kind == Instruction::Kind::kLoad && group.inputs[load.slot] == source;
  };
  if (!stride || source.dtype() != operand.dtype() ||
      std::count_if(program.instructions().begin(), program.instructions().end(), reads_source) != 1)
    return std::nullopt;
  return ChannelTransform{source, *stride, *images};
}

}  // namespace camshaft::cuda
