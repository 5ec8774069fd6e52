#include <camshaft/camshaft.h>

#include "custom_operators.h"
#include "engine/background_worker.h"
#include "numpy_arrays.h"
#include "onnx/import.h"
#include "python.h"
#include "source_files.h"
#include "tensorrt/module.h"
#include "tools/shape_text.h"

namespace camshaft::python {
namespace {

/// For people, so a byte that is not UTF-8 must not make it unprintable.
nb::object readable(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void raise_in_python(const Error& error) {
  const nb::object diagnostic_type = package_attribute("_records", "Diagnostic");
  nb::list diagnostics;
  for (const Diagnostic& diagnostic : error.diagnostics()) {
    nb::list details;
    for (const std::string& detail : diagnostic.details) details.append(readable(detail));
    diagnostics.append(diagnostic_type(readable(diagnostic.node), readable(diagnostic.op_type), diagnostic.opset,
                                       readable(diagnostic.cause), nb::tuple(details), readable(diagnostic.remedy)));
  }
  const nb::object error_type = package_attribute("_records", "Error");
  PyErr_SetObject(error_type.ptr(), error_type(readable(error.what()), diagnostics).ptr());
}

void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    raise_in_python(error);
  }
}

nb::list list_devices() {
  const nb::object info_type = package_attribute("_records", "DeviceInfo");
  nb::list found;
  for (const DeviceInfo& info : devices())
    found.append(info_type(to_python(to_string(info.device)), readable(info.description)));
  return found;
}

}  // namespace

NB_MODULE(_core, module) {
  // Engines held in module globals or by daemon threads rightly live until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_exception);
  bind_numpy_support(module);
  bind_device_array(module);
  bind_engine(module);
  bind_engine_cache(module);
  bind_watches(module);
  bind_custom_operators(module);
  bind_accuracy(module);
  bind_simplify(module);
  bind_source_files(module);
  bind_tensorrt(module);
  bind_test_hooks(module);
  module.def("devices", list_devices);
  module.def("parse_shape", [](nb::handle text) { return to_tuple(parse_shape(to_text(text))); });
  module.def("stop_background_work", [] { without_gil([] { BackgroundWorker::stop_all(); }); });
  module.def("operator_table", [] { return to_python(operator_table()); });
  module.def("lists_operator", [](nb::handle name) { return lists_operator(to_text(name)); });
  module.attr("version") = to_python(version());
}

}  // namespace camshaft::python
