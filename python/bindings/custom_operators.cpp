// The native half of camshaft/_operators.py.
#include "custom_operators.h"

#include <camshaft/load_plugin.h>

#include "calls/custom_operators.h"
#include "numpy_arrays.h"

namespace camshaft::python {
namespace {

/// Runs Python code on whichever thread this is. An ordinary exception becomes an Error, which can name the node.
template <class Body>
auto with_python(const Body& body) {
  return with_gil([&] {
    try {
      return body();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      // Before Python 3.12, only this makes value() an exception object that has its traceback.
      static_cast<void>(error.what());
      throw Error(to_text(package_attribute("_operators", "describe_exception")(error.value())),
                  "correct the Python operator, or what it is given");
    }
  });
}

/// A copy, because Python code may keep or change it.
nb::object array_of(const Tensor& tensor) { return to_numpy(copy_of(tensor)); }

nb::dict arrays_by_name(const CustomAttributes& attributes) {
  nb::dict arrays;
  for (const auto& [name, value] : attributes) arrays[to_python(name)] = array_of(value);
  return arrays;
}

nb::object describe_type(const Type& type) {
  nb::list shape;
  for (const Dim& dim : type.dims) shape.append(dim.is_constant() ? nb::int_(dim.value()) : nb::cast(dim));
  return nb::make_tuple(numpy_dtype(type.dtype), nb::tuple(shape));
}

/// From a type's name and a list of extents.
Type read_type(nb::handle description) {
  const std::string name = to_text(description[0]);
  const std::optional<DType> dtype = dtype_named(name);
  if (!dtype) throw Error("an output's type is " + name + ", which ONNX lacks", "give a type such as float32");
  Type type{*dtype, {}};
  for (const nb::handle extent : description[1]) type.dims.push_back(nb::cast<Dim>(extent));
  return type;
}

CustomInference infer_in_python(nb::handle adapter, const CustomSignature& signature) {
  nb::list inputs;
  for (const std::optional<Type>& input : signature.inputs) inputs.append(input ? describe_type(*input) : nb::none());
  CustomInference inferred;
  const nb::object outputs = call_python(adapter.attr("infer_types"), inputs, arrays_by_name(signature.attributes));
  for (const nb::handle output : outputs) inferred.outputs.push_back(read_type(output));
  return inferred;
}

void run_in_python(nb::handle adapter, const CustomCall& call) {
  nb::list inputs;
  nb::list outputs;
  for (const std::optional<Tensor>& input : call.inputs) inputs.append(input ? array_of(*input) : nb::none());
  for (const Tensor& output : call.outputs) outputs.append(to_numpy(output));
  call_python(adapter.attr("fill_outputs"), inputs, arrays_by_name(call.attributes), outputs);
}

void register_operator(nb::handle domain, nb::handle name, int version, nb::handle adapter) {
  register_custom_operators({{
      .domain = to_text(domain),
      .name = to_text(name),
      .version = version,
      .provider = "Python",
      .is_replaceable = true,
      .infer =
          [adapter](const CustomSignature& signature) {
            return with_python([&] { return infer_in_python(adapter, signature); });
          },
      .run_cpu = [adapter](const CustomCall& call) { with_python([&] { run_in_python(adapter, call); }); },
  }});
  adapter.inc_ref();  // For good: the registry outlives the interpreter.
}

/// Whether an extent varies is known, but not how it compares, so Python's defaults would give wrong answers.
bool refuse_comparison(const Dim& dim, const nb::args& /*other*/) {
  throw nb::type_error(("the extent " + to_string(dim) + " is not known until the run").c_str());
}

template <class Function>
void bind_both_ways(nb::class_<Dim>& type, const char* name, const char* reflected_name, Function function) {
  type.def(
      name, [=](const Dim& a, const Dim& b) { return function(a, b); }, nb::is_operator());
  type.def(
      reflected_name, [=](const Dim& b, const Dim& a) { return function(a, b); }, nb::is_operator());
}

}  // namespace

void bind_custom_operators(nb::module_& module) {
  nb::class_<Dim> type(module, "Dim", "An extent that varies from run to run. Arithmetic on it gives a formula.");
  type.def(nb::init_implicit<int64_t>())
      .def("min", [](const Dim& a, const Dim& b) { return min(a, b); })
      .def("max", [](const Dim& a, const Dim& b) { return max(a, b); })
      .def("__neg__", [](const Dim& a) { return -a; })
      .def("__bool__", refuse_comparison)
      .def("__eq__", refuse_comparison)
      .def("__repr__", [](const Dim& dim) { return to_python(to_string(dim)); });
  bind_both_ways(type, "__add__", "__radd__", std::plus());
  bind_both_ways(type, "__sub__", "__rsub__", std::minus());
  bind_both_ways(type, "__mul__", "__rmul__", std::multiplies());
  bind_both_ways(type, "__floordiv__", "__rfloordiv__", std::divides());
  bind_both_ways(type, "__mod__", "__rmod__", std::modulus());
  module.def("register_operator", register_operator);
  module.def("load_plugin", [](const nb::bytes& path) { load_plugin(std::string(view_of(path))); });
}

}  // namespace camshaft::python
