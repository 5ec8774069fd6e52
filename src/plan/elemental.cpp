#include "plan/elemental.h"

#include <algorithm>

#include "base/check.h"
#include "ir/builder.h"
#include "ir/quantization.h"
#include "plan/coordinates.h"

namespace camshaft {

using Kind = Instruction::Kind;

/// One element of a value. Unless `condition` holds, it may lie outside the value and what it holds is not used.
struct ElementalProgram::Element {
  Dim position;
  Dims coordinates;
  Dim condition;

  static Element at(Value value, Dims coordinates, const Dim& condition) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (value.dim(axis) == 1) coordinates[axis] = 0;
    }
    Dim position = linearize(coordinates, value.dims());
    return {std::move(position), std::move(coordinates), condition};
  }
};

namespace {

std::optional<int> position_in(const Values& values, Value value) {
  const auto found = std::find(values.begin(), values.end(), value);
  return found == values.end() ? std::nullopt : std::optional(static_cast<int>(found - values.begin()));
}

Dim is_within(const Dim& coordinate, const Dim& extent) {
  return both(less_equal(0, coordinate), less(coordinate, extent));
}

}  // namespace

void ElementalProgram::add_argument(Value value) { arguments_.push_back(value); }

int ElementalProgram::element_at(Value value, const Dims& coordinates) {
  return emit(value, Element::at(value, coordinates, 1));
}

int ElementalProgram::element_at_position(Value value, const Dim& position) {
  return emit(value, {position, delinearize(position, value.dims()), 1});
}

int ElementalProgram::append(Instruction instruction) {
  instructions_.push_back(std::move(instruction));
  return static_cast<int>(instructions_.size()) - 1;
}

int ElementalProgram::emit(Value value, const Element& element) {
  const auto argument = position_in(arguments_, value);
  for (const Emitted& earlier : emitted_[value]) {
    const bool is_computed_here = earlier.condition == 1 || earlier.condition == element.condition;
    if (argument || (earlier.position == element.position && is_computed_here)) return earlier.result;
  }
  const DType dtype = value.dtype();
  int result = 0;
  if (argument) {
    result = append({.kind = Kind::kArgument, .dtype = dtype, .slot = *argument});
  } else if (element.condition == 0 || value.element_count() == 0) {
    result = append({.kind = Kind::kLiteral, .dtype = dtype, .literal = zero_tensor(dtype, {})});
  } else if (const auto input = position_in(group_->inputs, value)) {
    result = append({.kind = Kind::kLoad,
                     .dtype = dtype,
                     .slot = *input,
                     .index = group_->input_spacing(*input).distance_to(element.position),
                     .condition = element.condition});
  } else {
    result = emit_node(value.node(), element);
  }
  emitted_[value].push_back({element.position, element.condition, result});
  return result;
}

int ElementalProgram::emit_node(const Node& node, const Element& element) {
  const DType dtype = node.result().dtype();
  switch (node.op()) {
    case Op::kConstant:
      return append({.kind = Kind::kLiteral, .dtype = dtype, .literal = constant_of(node.result())->reshaped({})});
    case Op::kIota: return append({.kind = Kind::kIndex, .dtype = dtype, .index = element.position});
    case Op::kDimValue: {
      const Dims& values = node.attributes().dims("values");
      if (const auto fixed = element.position.constant(); fixed && *fixed >= 0 && *fixed < std::ssize(values)) {
        return append({.kind = Kind::kIndex, .dtype = dtype, .index = values[*fixed]});
      }
      int result = append({.kind = Kind::kIndex, .dtype = dtype, .index = values.back()});
      for (int64_t position = std::ssize(values) - 2; position >= 0; --position) {
        const int read = append({.kind = Kind::kIndex, .dtype = dtype, .index = values[position]});
        result = append({.kind = Kind::kChoose,
                         .dtype = dtype,
                         .operands = {read, result},
                         .condition = less_equal(element.position, position)});
      }
      return result;
    }
    case Op::kMap: {
      std::vector<int> operands;
      for (const Value operand : node.operands()) operands.push_back(emit(operand, element));
      return append(
          {.kind = Kind::kMap, .dtype = dtype, .operands = std::move(operands), .function = function_of(node)});
    }
    case Op::kReshape:
      return emit(node.operand(0),
                  {element.position, operand_coordinates(node, element.coordinates), element.condition});
    case Op::kPad: return emit_pad(node, element);
    case Op::kConcat: return emit_concat(node, element);
    case Op::kGather: return emit_gather(node, element);
    case Op::kDequantizeBlocks: return emit_block_weight(node, element);
    default:
      check(is_reindexing(node.op()), "a group's elemental nodes lead back to its inputs and arguments");
      return emit(node.operand(0),
                  Element::at(node.operand(0), operand_coordinates(node, element.coordinates), element.condition));
  }
}

int ElementalProgram::emit_pad(const Node& node, const Element& element) {
  const Value x = node.operand(0);
  Dims coordinates = element.coordinates;
  Dim inside = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == node.result().dim(axis)) continue;
    coordinates[axis] = coordinates[axis] - node.attributes().dims("before")[axis];
    inside = both(inside, is_within(coordinates[axis], x.dim(axis)));
  }
  const int read = emit(x, Element::at(x, std::move(coordinates), both(element.condition, inside)));
  if (inside == 1) return read;
  const int fill = emit(node.operand(1), Element::at(node.operand(1), Dims(node.operand(1).rank()), 1));
  return append({.kind = Kind::kChoose, .dtype = x.dtype(), .operands = {read, fill}, .condition = inside});
}

int ElementalProgram::emit_concat(const Node& node, const Element& element) {
  const int axis = axis_of(node);
  const Dim& at = element.coordinates[axis];
  std::optional<int> result;
  Dim start = 0;
  for (int position = 0; position < node.operand_count(); ++position) {
    const Value part = node.operand(position);
    Dims coordinates = element.coordinates;
    coordinates[axis] = at - start;
    const Dim has_begun = position == 0 ? 1 : less_equal(start, at);
    start += part.dim(axis);
    const Dim inside = both(has_begun, position + 1 == node.operand_count() ? 1 : less(at, start));
    if (result && (inside == 0 || part.dim(axis) == 0)) continue;
    const int read = emit(part, Element::at(part, std::move(coordinates), both(element.condition, inside)));
    result =
        !result || inside == 1
            ? read
            : append({.kind = Kind::kChoose, .dtype = part.dtype(), .operands = {read, *result}, .condition = inside});
  }
  return *result;
}

int ElementalProgram::emit_gather(const Node& node, const Element& element) {
  const Value x = node.operand(0);
  const auto index_begin = element.coordinates.begin() + axis_of(node);
  const auto index_end = index_begin + node.operand(1).rank();
  const Element index_element = Element::at(node.operand(1), Dims(index_begin, index_end), element.condition);

  Dims coordinates(element.coordinates.begin(), index_begin);
  for (int position = 1; position < node.operand_count(); ++position) {
    const Dim& extent = x.dim(static_cast<int>(coordinates.size()));
    const int index = emit(node.operand(position), index_element);
    if (const Instruction& source = instructions_[index];
        source.kind == Kind::kIndex && provably(is_within(source.index, extent))) {
      coordinates.push_back(source.index);
      continue;
    }
    coordinates.push_back(Dim::index("gathered", extent));
    append({.kind = Kind::kBindIndex,
            .dtype = DType::kInt64,
            .operands = {index},
            .index = coordinates.back(),
            .condition = element.condition,
            .extent = extent,
            .node = &node});
  }
  coordinates.insert(coordinates.end(), index_end, element.coordinates.end());
  return emit(x, Element::at(x, std::move(coordinates), element.condition));
}

int ElementalProgram::emit_block_weight(const Node& node, const Element& element) {
  using enum ScalarFunction;
  const QuantizedBlocks blocks = QuantizedBlocks::of(node);
  const int64_t per_byte = 8 / blocks.bits;
  const Dim& row = element.coordinates[0];
  const auto apply = [&](ScalarFunction function, DType dtype, std::vector<int> operands) {
    return append({.kind = Kind::kMap, .dtype = dtype, .operands = std::move(operands), .function = function});
  };
  const auto number = [&](DType dtype, const Dim& value) {
    return append({.kind = Kind::kIndex, .dtype = dtype, .index = value});
  };
  const auto read = [&](Value matrix, const Dim& column) {
    const Dim position = row * product(std::span(matrix.dims()).subspan(1)) + column;
    return emit(matrix, {position, delinearize(position, matrix.dims()), element.condition});
  };
  const auto read_code = [&](Value bytes, const Dim& column) {
    int code = read(bytes, column / per_byte);
    if (per_byte > 1) {
      code = apply(kShiftRight, DType::kUInt8, {code, number(DType::kUInt8, column % per_byte * blocks.bits)});
      code = apply(kAnd, DType::kUInt8, {code, number(DType::kUInt8, (1 << blocks.bits) - 1)});
    }
    return apply(bytes.dtype() == kFloat8 ? kDecode : kCast, DType::kFloat32, {code});
  };
  const Dim block = element.coordinates[1] / (blocks.codes.dim(2) * per_byte);
  const int zero = blocks.zero_points ? read_code(blocks.zero_points, block) : number(DType::kFloat32, blocks.middle());
  const int level = apply(kSub, DType::kFloat32, {read_code(blocks.codes, element.coordinates[1]), zero});
  return apply(kMul, node.result().dtype(), {level, read(blocks.scales, block)});
}

}  // namespace camshaft
