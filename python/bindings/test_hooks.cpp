// Private ways into the compiler, for the project's own tests.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "engine/input_checker.h"
#include "engine/planner.h"
#include "engine/ports.h"
#include "exchange.h"
#include "ir/verify.h"
#include "onnx/import.h"

namespace camshaft::python {
namespace {

/// `source` is a path, the bytes of a model, or a ModelProto.
Model import_model(nb::handle source, bool optimize, std::string_view precision) {
  const nb::object given =
      nb::hasattr(source, "SerializeToString") ? source.attr("SerializeToString")() : nb::borrow(source);
  Model model = nb::isinstance<nb::bytes>(given) ? import_onnx_bytes(view_of(nb::borrow<nb::bytes>(given)))
                                                 : import_onnx_file(to_text(given));
  if (optimize) optimize_model(model, parse_precision(precision));
  return model;
}

nb::dict interpret(nb::handle source, nb::handle given, bool optimize, std::string_view precision) {
  const Model model = import_model(source, optimize, precision);
  Exchange exchange;
  const std::vector<IoValue> inputs = exchange.take_inputs(given, NamedPorts(specs_of(model.inputs)));
  SymbolValues symbol_values;
  InputChecker(model.inputs, Device{}).check(inputs, symbol_values);

  std::vector<PortValue> arguments;
  for (const IoValue& input : inputs) arguments.push_back(to_port_value(input));
  std::vector<IoValue> outputs;
  for (PortValue& result : interpret_model(model, arguments)) {
    // The interpreter's results may share the memory of an input or a constant.
    if (result) std::transform(result->begin(), result->end(), result->begin(), copy_of);
    outputs.push_back(to_io_value(model.outputs[outputs.size()], std::move(result)));
  }
  return exchange.give_outputs(outputs, NamedPorts(specs_of(model.outputs)), nullptr);
}

nb::str graph_text(nb::handle source, bool optimize, std::string_view precision) {
  return to_python(to_string(*import_model(source, optimize, precision).graph));
}

void verify(nb::handle source, bool optimize, std::string_view precision) {
  verify_graph(*import_model(source, optimize, precision).graph);
}

}  // namespace

void bind_test_hooks(nb::module_& module) {
  using nb::arg;
  module.def("interpret", interpret, arg("model"), arg("inputs"), arg("optimize") = false, arg("precision") = "fp32");
  module.def("graph_text", graph_text, arg("model"), arg("optimize") = true, arg("precision") = "fp32");
  module.def("verify", verify, arg("model"), arg("optimize") = true, arg("precision") = "fp32");
}

}  // namespace camshaft::python
