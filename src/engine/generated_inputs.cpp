#include "engine/generated_inputs.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/dtypes.h"
#include "base/host_tensor.h"

namespace camshaft {
namespace {

using Sizes = std::map<std::string, int64_t>;

void learn_sizes(const IoSpec& input, const Shape& shape, Sizes& sizes) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*input.shape)[axis].size < 0) sizes.try_emplace((*input.shape)[axis].name, shape[axis]);
  }
}

Shape shape_for(const IoSpec& input, Sizes& sizes, std::vector<std::string>& guessed) {
  if (!input.shape) {
    throw Error(
        fmt::format("input \"{}\" ({}) has no known shape to make up a value for", input.name, type_string(input)),
        fmt::format("give one with --shape {}=SHAPE", input.name));
  }
  Shape shape;
  for (const Extent& extent : *input.shape) {
    if (extent.size < 0 && sizes.try_emplace(extent.name, 1).second) guessed.push_back(extent.name);
    shape.push_back(extent.size < 0 ? sizes[extent.name] : extent.size);
  }
  return shape;
}

Tensor generate(DType dtype, const Shape& shape, std::minstd_rand& random) {
  if (dtype == DType::kString || is_opaque(dtype)) return zero_tensor(dtype, shape);
  std::vector<double> values(element_count(shape), 1);
  std::uniform_real_distribution<double> uniform;
  if (is_float(dtype)) std::generate(values.begin(), values.end(), [&] { return uniform(random); });
  return tensor_of_doubles(dtype, shape, values);
}

}  // namespace

ShapeHint shapes_at(std::span<const IoSpec> inputs, const ShapeHint& fixed, int64_t batch, int64_t length) {
  Sizes sizes;
  for (const IoSpec& input : inputs) {
    if (fixed.contains(input.name)) learn_sizes(input, fixed.at(input.name), sizes);
  }
  ShapeHint shapes = fixed;
  for (const IoSpec& input : inputs) {
    if (!input.shape || shapes.contains(input.name)) continue;
    Shape& shape = shapes[input.name];
    for (const Extent& extent : *input.shape) {
      shape.push_back(extent.size >= 0 ? extent.size
                                       : sizes.try_emplace(extent.name, shape.empty() ? batch : length).first->second);
    }
  }
  return shapes;
}

std::vector<std::string> generate_missing_inputs(std::span<const IoSpec> inputs, const ShapeHint& shapes,
                                                 NamedValues& values) {
  Sizes sizes;
  for (const IoSpec& input : inputs) {
    if (values.contains(input.name) && values[input.name].is_tensor()) {
      learn_sizes(input, values[input.name].tensor().shape(), sizes);
    } else if (shapes.contains(input.name)) {
      learn_sizes(input, shapes.at(input.name), sizes);
    }
  }
  std::vector<std::string> guessed;
  std::minstd_rand random;
  for (const IoSpec& input : inputs) {
    const bool has_shape = shapes.contains(input.name);
    if (values.contains(input.name) || (input.is_optional && !has_shape)) continue;
    const Tensor tensor =
        generate(input.dtype, has_shape ? shapes.at(input.name) : shape_for(input, sizes, guessed), random);
    values[input.name] = input.is_sequence ? IoValue(std::vector{tensor}) : IoValue(tensor);
  }
  return guessed;
}

}  // namespace camshaft
