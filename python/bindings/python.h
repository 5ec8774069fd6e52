// What all the bindings share.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "gil.h"

namespace camshaft::python {

namespace nb = nanobind;

/// A model's names and strings need not be UTF-8. Bytes that are not become surrogates, and survive the way back.
inline nb::str to_python(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// The bytes of a str or bytes object.
inline std::string to_text(nb::handle text) {
  if (nb::isinstance<nb::bytes>(text)) return std::string(view_of(nb::borrow<nb::bytes>(text)));
  PyObject* const encoded = PyUnicode_AsEncodedString(nb::str(text).ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  return std::string(view_of(nb::steal<nb::bytes>(encoded)));
}

inline std::vector<std::string> to_texts(const nb::list& list) {
  std::vector<std::string> texts;
  for (const nb::handle text : list) texts.push_back(to_text(text));
  return texts;
}

/// A function or class of one of the package's Python modules, such as "_arrays".
inline nb::object package_attribute(const std::string& module, const char* name) {
  return nb::module_::import_(("camshaft." + module).c_str()).attr(name);
}

/// For a function written in Python, which may lose the GIL and find the interpreter exiting when it wants it back.
template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  const nb::tuple packed = nb::make_tuple(arguments...);
  PyObject* result = unless_exiting([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Runs Python's signal handlers, and throws what they raise, such as KeyboardInterrupt. It takes the GIL itself.
inline void check_signals() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

void bind_accuracy(nb::module_& module);
void bind_numpy_support(nb::module_& module);
void bind_device_array(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_engine_cache(nb::module_& module);
void bind_watches(nb::module_& module);
void bind_simplify(nb::module_& module);
void bind_test_hooks(nb::module_& module);

}  // namespace camshaft::python
