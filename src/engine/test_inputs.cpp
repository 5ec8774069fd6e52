#include "engine/test_inputs.h"

#include <algorithm>
#include <random>

#include "base/dtypes.h"
#include "engine/generated_inputs.h"
#include "engine/ports.h"

namespace camshaft {
namespace {

constexpr size_t kShapesWanted = 3;
/// For first axes and for the others, in order of preference: small and uneven ones show the most.
constexpr std::pair<int64_t, int64_t> kSizes[] = {{1, 64},  {3, 37},  {2, 96}, {3, 32},
                                                  {1, 224}, {1, 256}, {2, 2},  {1, 1}};

/// The fewest rows among the tables that `ids` is looked up in, if there are any.
std::optional<int64_t> table_size(Value ids, int steps_left = 4) {
  std::optional<int64_t> smallest;
  for (const Use& use : ids.uses()) {
    const Node& user = *use.user;
    std::optional<int64_t> size;
    if (user.op() == Op::kGather && use.operand > 0) {
      size = user.operand(0).dim(axis_of(user) + use.operand - 1).constant();
    } else if (steps_left > 0 && user.result_count() == 1 &&
               (user.op() == Op::kReshape || user.result().is_map(ScalarFunction::kCast))) {
      size = table_size(user.result(), steps_left - 1);
    }
    if (size > 0 && (!smallest || size < smallest)) smallest = size;
  }
  return smallest;
}

/// Every second row ends in a quarter of padding.
Tensor mask_like(const Tensor& tensor) {
  const int64_t length = tensor.shape().back();
  Ints flags(tensor.element_count());
  for (int64_t i = 0; i < std::ssize(flags); ++i)
    flags[i] = i / length % 2 == 0 || i % length < length - length / 4 ? 1 : 0;
  return tensor_of_ints(tensor.dtype(), tensor.shape(), flags);
}

Tensor random_like(const Tensor& tensor, int64_t limit, std::minstd_rand& random) {
  Ints numbers(tensor.element_count());
  for (int64_t& number : numbers) number = static_cast<int64_t>(random() % limit);
  return tensor_of_ints(tensor.dtype(), tensor.shape(), numbers);
}

/// Something more telling than the ones that integer inputs are given by default.
Tensor varied(const Tensor& tensor, const std::string& name, Value parameter, std::minstd_rand& random) {
  if (tensor.rank() == 0 || tensor.dtype() == DType::kString || is_opaque(tensor.dtype())) return tensor;
  if (const std::optional<int64_t> rows = is_integer(tensor.dtype()) ? table_size(parameter) : std::nullopt) {
    return random_like(tensor, std::min<int64_t>(*rows, int64_t{1} << std::min(bit_width(tensor.dtype()) - 1, 31)),
                       random);
  }
  if (tensor.dtype() == DType::kBool || name.find("mask") != std::string::npos) return mask_like(tensor);
  return tensor.dtype() == DType::kUInt8 ? random_like(tensor, 256, random) : tensor;
}

}  // namespace

std::vector<ShapeHint> accepted_shapes(const Engine& engine) {
  std::vector<ShapeHint> accepted;
  for (const auto& [batch, length] : kSizes) {
    ShapeHint hint = shapes_at(engine.inputs(), {}, batch, length);
    std::vector<Shape> shapes;
    for (const IoSpec& input : engine.inputs()) {
      if (!input.shape) return {{}};
      shapes.push_back(hint.at(input.name));
    }
    try {
      engine.output_shapes(shapes);
    } catch (const Error&) {
      continue;
    }
    if (std::ranges::count(accepted, hint) == 0) accepted.push_back(std::move(hint));
    if (accepted.size() == kShapesWanted) break;
  }
  if (accepted.empty()) throw Error("the model accepts none of the sizes that were tried", "give its input shapes");
  return accepted;
}

std::vector<std::vector<IoValue>> make_test_inputs(const Model& model, const Engine& engine,
                                                   std::vector<ShapeHint> shapes, const NamedValues& given) {
  if (shapes.empty()) shapes = given.empty() ? accepted_shapes(engine) : std::vector<ShapeHint>(1);
  std::vector<std::vector<IoValue>> sets;
  std::minstd_rand random;
  for (const ShapeHint& hint : shapes) {
    for (const auto& [name, shape] : hint) engine.input_index(name);
    NamedValues values = given;
    generate_missing_inputs(engine.inputs(), hint, values);
    int parameter = 0;
    for (const Port& port : model.inputs) {
      if (is_plain_input(port) && !given.contains(port.name)) {
        values[port.name] = varied(values[port.name].tensor(), port.name, model.graph->parameters()[parameter], random);
      }
      parameter += parameter_count_of(port);
    }
    sets.push_back(in_input_order(engine.inputs(), values));
  }
  return sets;
}

}  // namespace camshaft
