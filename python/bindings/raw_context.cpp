#include "raw_context.h"

#include <camshaft/error.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/check.h"
#include "base/host_tensor.h"

namespace camshaft::python {
namespace {

void require_addressable(const IoSpec& spec) {
  if (spec.is_sequence || spec.is_optional || spec.dtype == DType::kString) {
    throw Error("\"" + spec.name + "\" is " + type_string(spec) + ", which has no address",
                "run this model with camshaft.Engine.run()");
  }
}

uintptr_t ask_for_address(nb::handle allocator, size_t bytes) {
  return with_gil([&] { return nb::cast<uintptr_t>(call_python(allocator, bytes)); });
}

}  // namespace

std::vector<Shape> RawContext::run(const std::vector<Input>& inputs, const nb::list& outputs, uintptr_t stream) {
  check(inputs.size() == engine_.inputs().size() && outputs.size() == engine_.outputs().size(),
        "each input and output has an address");
  std::vector<IoValue> values;
  for (const auto& [address, shape, is_on_device] : inputs) {
    const IoSpec& input = engine_.inputs()[values.size()];
    require_addressable(input);
    values.emplace_back(Tensor(input.dtype, shape, reinterpret_cast<void*>(address), nullptr,
                               is_on_device ? engine_.device() : Device{}));
  }
  struct Output {
    uintptr_t address = 0;
    nb::handle allocator;
  };
  std::vector<Output> places;
  for (const nb::handle output : outputs) {
    require_addressable(engine_.outputs()[places.size()]);
    places.push_back(nb::isinstance<nb::int_>(output) ? Output{nb::cast<uintptr_t>(output)} : Output{0, output});
  }

  const auto allocate = [&](int output, DType dtype, const Shape& shape) {
    const size_t bytes = element_count(shape) * size_of(dtype);
    const Output& place = places[output];
    const uintptr_t address = place.allocator ? ask_for_address(place.allocator, bytes) : place.address;
    if (address == 0 && bytes > 0) throw Error("output \"" + engine_.outputs()[output].name + "\" has no address");
    return Tensor(dtype, shape, reinterpret_cast<void*>(address), nullptr, engine_.device());
  };
  return without_gil([&] {
    context_.set_stream(reinterpret_cast<void*>(stream));
    std::vector<Shape> shapes;
    for (const IoValue& output : context_.run(values, {.allocate = allocate}))
      shapes.push_back(output.tensor().shape());
    return shapes;
  });
}

void RawContext::synchronize() {
  without_gil([this] { context_.synchronize(); });
}

void bind_raw_context(nb::module_& module) {
  nb::class_<RawContext>(module, "RawContext")
      .def("run", &RawContext::run)
      .def("synchronize", &RawContext::synchronize);
}

}  // namespace camshaft::python
