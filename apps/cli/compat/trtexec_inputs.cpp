#include "compat/trtexec_inputs.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "base/host_tensor.h"
#include "base/text.h"
#include "compat/trtexec_log.h"
#include "compat/trtexec_shapes.h"
#include "engine/generated_inputs.h"

namespace camshaft::cli::trtexec {
namespace {

void fill_from_raw_file(const Tensor& tensor, const IoSpec& input, const std::string& path) {
  const SharedBytes file = map_file(path);
  if (input.dtype == DType::kString || file.bytes.size() != tensor.size_bytes()) {
    throw Error(
        fmt::format("Unexpected file size for input file {}: it has {} bytes, and \"{}\" {}[{}] takes {}", path,
                    file.bytes.size(), input.name, name_of(input.dtype), join(tensor.shape()), tensor.size_bytes()),
        "write it with ndarray.tofile(), in that type and shape");
  }
  file.bytes.copy(static_cast<char*>(tensor.data()), file.bytes.size());
}

}  // namespace

NamedValues inputs_from(const Flags& flags, std::span<const IoSpec> inputs, const ShapeHint& given) {
  ShapeHint shapes = given;
  const ShapeHint shape_values = take_values(shapes, inputs);
  NamedValues values;
  for (const IoSpec& input : inputs) {
    if (!shape_values.contains(input.name)) continue;
    const Shape& numbers = shape_values.at(input.name);
    inform(fmt::format("Input {} has the values {}", input.name, join(numbers)));
    const Shape shape = input.shape->empty() ? Shape() : Shape{std::ssize(numbers)};
    values[input.name] = tensor_of_ints(input.dtype, shape, numbers);
  }
  const std::vector<std::string> guessed = generate_missing_inputs(inputs, shapes, values);
  for (const IoSpec& input : inputs) {
    const auto is_guessed = [&](const Extent& extent) {
      return std::count(guessed.begin(), guessed.end(), extent.name) > 0;
    };
    if (!input.shape || input.is_optional || std::none_of(input.shape->begin(), input.shape->end(), is_guessed))
      continue;
    warn(fmt::format("Input {} is dynamic, and no shape was given. Automatically overriding shape to: {}", input.name,
                     join(values[input.name].tensor().shape(), "x")));
  }
  for (const auto& [pattern, path] : parse_named_list(flags.text("loadInputs"))) {
    for (const size_t index : find_inputs(pattern, inputs)) {
      const IoSpec& input = inputs[index];
      fill_from_raw_file(values[input.name].tensor(), input, path);
    }
  }
  return values;
}

}  // namespace camshaft::cli::trtexec
