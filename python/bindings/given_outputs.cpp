#include "given_outputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "engine/ports.h"
#include "numpy_arrays.h"

namespace camshaft::python {
namespace {

[[noreturn]] void refuse(const IoSpec& output, Diagnostic diagnostic) {
  diagnostic.cause = fmt::format("the array for output \"{}\" cannot be used: {}", output.name, diagnostic.cause);
  diagnostic.details.insert(diagnostic.details.begin(), "expected: " + type_string(output));
  throw Error(std::move(diagnostic));
}

LentArray lend(nb::handle array, const IoSpec& output, Borrowings& borrowings) {
  if (output.is_sequence || output.is_optional || output.dtype == DType::kString) {
    throw Error("only a plain tensor of numbers can be written into an array", "leave it out of `outputs`");
  }
  if (is_numpy_array(array)) return {writable_tensor_from_numpy(array, output.dtype)};
  const ArrayLibrary* library = ArrayLibrary::of(array);
  if (library == nullptr) {
    throw Error(fmt::format("it is a {}", nb::inst_name(array).c_str()), "give a NumPy array or a DLPack tensor");
  }
  LentArray lent = library->borrow_writable(array, borrowings);
  if (lent.tensor.dtype() != output.dtype) {
    throw Error(fmt::format("it is {}, not {}", name_of(lent.tensor.dtype()), name_of(output.dtype)),
                "give an array of the output's type");
  }
  return lent;
}

}  // namespace

GivenOutputs::GivenOutputs(nb::handle given, const NamedPorts& outputs, Borrowings& borrowings) : outputs_(outputs) {
  if (given.is_none()) return;
  if (!PyDict_Check(given.ptr()) && !nb::hasattr(given, "keys")) {
    throw Error(fmt::format("the outputs are a {}, not a dict", nb::inst_name(given).c_str()),
                fmt::format("pass them by name, as in {{\"{}\": array}}", outputs.specs.at(0).name));
  }
  const auto by_name =
      nb::borrow<nb::dict>(PyDict_Check(given.ptr()) ? nb::borrow(given) : nb::builtins()["dict"](given));
  for (int output = 0; output < std::ssize(outputs.specs); ++output) {
    const nb::object array = nb::borrow(PyDict_GetItem(by_name.ptr(), outputs.names[output].ptr()));
    if (!array) continue;
    try {
      given_.push_back({output, array, lend(array, outputs.specs[output], borrowings)});
    } catch (const Error& error) {
      refuse(outputs.specs[output], error.diagnostics().front());
    }
  }
  if (given_.size() == by_name.size()) return;
  for (const auto [name, array] : by_name) index_of(outputs.specs, to_text(nb::str(name)), "output");
}

void GivenOutputs::require_shape(const Given& given, const Shape& shape) const {
  if (given.lent.tensor.shape() == shape) return;
  refuse(outputs_.specs[given.output],
         {.cause =
              fmt::format("its shape is [{}], and the output's is [{}]", join(given.lent.tensor.shape()), join(shape)),
          .remedy = "give an array of the output's shape, which Engine.output_shapes() tells"});
}

/// The run would find a wrong shape too, but perhaps after it had written another output over an input.
void GivenOutputs::check_known_shapes(const Engine& engine, std::span<const IoValue> inputs) const {
  if (!std::ranges::all_of(inputs, &IoValue::is_tensor)) return;
  std::vector<Shape> input_shapes;
  for (const IoValue& input : inputs) input_shapes.push_back(input.tensor().shape());
  const std::vector<std::optional<Shape>> shapes = engine.output_shapes(input_shapes);
  for (const Given& given : given_) {
    if (const std::optional<Shape>& shape = shapes[given.output]) require_shape(given, *shape);
  }
}

std::vector<IoValue> GivenOutputs::run(const Engine& engine, Context& context, std::span<const IoValue> inputs) const {
  if (given_.empty()) return context.run(inputs);
  if (given_.size() > 1) check_known_shapes(engine, inputs);
  const auto allocate = [&](int output, DType, const Shape& shape) -> std::optional<Tensor> {
    const auto given = std::ranges::lower_bound(given_, output, {}, &Given::output);
    if (given == given_.end() || given->output != output) return std::nullopt;
    require_shape(*given, shape);
    return given->lent.tensor;
  };
  std::vector<IoValue> values = context.run(inputs, {.allocate = allocate});
  for (const Given& given : given_) {
    values[given.output] = {};
    if (!given.lent.crosses_streams) continue;
    given.lent.home_stream ? context.release_to(*given.lent.home_stream) : context.synchronize();
  }
  return values;
}

void GivenOutputs::add_to(const nb::dict& by_name) const {
  for (const Given& given : given_) by_name[outputs_.names[given.output]] = given.array;
}

}  // namespace camshaft::python
