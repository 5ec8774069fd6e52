#include "numpy_arrays.h"

#include <array>
#include <optional>

#include "base/dtypes.h"

namespace camshaft::python {
namespace {

/// Lends a tensor's bytes to NumPy, and keeps them alive.
struct HostBuffer {
  Tensor tensor;
};

int export_buffer(PyObject* self, Py_buffer* view, int flags) {
  static char nothing;  // An empty tensor may have no address, but a buffer must.
  const Tensor& tensor = nb::inst_ptr<HostBuffer>(self)->tensor;
  void* data = tensor.element_count() != 0 ? tensor.data() : &nothing;
  return PyBuffer_FillInfo(view, self, data, static_cast<Py_ssize_t>(tensor.size_bytes()), /*readonly=*/0, flags);
}

// Set at import and never released, because static destructors run after the interpreter has gone.
nb::handle array_type;
nb::handle dtype_attribute;

/// The array's own memory, if that is dense, row-major and aligned.
std::optional<Tensor> borrow_elements(nb::handle array, DType dtype) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  Shape shape(view.shape, view.shape + view.ndim);
  void* const data = view.buf;
  PyBuffer_Release(&view);
  if (view.len != 0 && reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) return std::nullopt;
  return Tensor(dtype, std::move(shape), data);
}

/// Nothing if an element is neither str nor bytes.
std::optional<Tensor> copy_strings(nb::handle array) {
  Shape shape;
  for (const nb::handle extent : array.attr("shape")) shape.push_back(nb::cast<int64_t>(extent));
  Tensor tensor(DType::kString, std::move(shape));
  auto element = tensor.elements<std::string>().begin();
  for (const nb::handle text : nb::list(array.attr("ravel")().attr("tolist")())) {
    // This makes no copy of an ASCII string, but refuses the surrogates that stand for other bytes.
    Py_ssize_t size = 0;
    if (const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
      element++->append(bytes, size);
      continue;
    }
    PyErr_Clear();
    if (!nb::isinstance<nb::str>(text) && !nb::isinstance<nb::bytes>(text)) return std::nullopt;
    *element++ = to_text(text);
  }
  return tensor;
}

nb::object strings_to_numpy(const Tensor& tensor) {
  const nb::object array = array_type(to_tuple(tensor.shape()), numpy_dtype(DType::kString));
  // A new array of objects holds a reference to None in each element, and an address has the size of an int64.
  auto* element = static_cast<PyObject**>(borrow_elements(array, DType::kInt64).value().data());
  for (const std::string& text : tensor.elements<std::string>())
    Py_XDECREF(std::exchange(*element++, to_python(text).release().ptr()));
  return array;
}

}  // namespace

void bind_numpy_support(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(export_buffer)}, {0, nullptr}};
  const nb::class_<HostBuffer> buffer_type(module, "HostBuffer", nb::type_slots(slots));
  array_type = nb::getattr(nb::module_::import_("numpy"), "ndarray").release();
  dtype_attribute = PyUnicode_InternFromString("dtype");
}

nb::tuple to_tuple(const Shape& shape) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(shape)));
  for (Py_ssize_t i = 0; i < std::ssize(shape); ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(shape[i]));
  return tuple;
}

bool is_numpy_array(nb::handle value) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(array_type.ptr())) != 0;
}

nb::handle numpy_dtype(DType dtype) {
  static std::array<nb::handle, 256> known;
  nb::handle& entry = known[static_cast<uint8_t>(dtype)];
  if (!entry) entry = package_attribute("_arrays", "dtype_named")(to_python(name_of(dtype))).release();
  return entry;
}

Tensor tensor_from_numpy(nb::handle value, const IoSpec& input, std::vector<nb::object>& owners) {
  const bool is_stored_as_is = input.dtype != DType::kString && !(is_opaque(input.dtype) && bit_width(input.dtype) < 8);
  if (is_stored_as_is && value.type().is(array_type) &&
      nb::getattr(value, dtype_attribute).is(numpy_dtype(input.dtype))) {
    if (std::optional<Tensor> tensor = borrow_elements(value, input.dtype)) {
      owners.push_back(nb::borrow(value));
      return std::move(*tensor);
    }
  }
  if (input.dtype == DType::kString && value.type().is(array_type) &&
      nb::getattr(value, dtype_attribute).is(numpy_dtype(DType::kString))) {
    if (std::optional<Tensor> tensor = copy_strings(value)) return std::move(*tensor);
  }
  const nb::object dense = call_python(package_attribute("_arrays", "make_dense"), value, numpy_dtype(input.dtype));
  const nb::object array = dense[0];
  const std::string type_name = to_text(dense[1]);
  const std::optional<DType> dtype = dtype_named(type_name);
  if (!dtype) {
    throw Error(Diagnostic{.cause = "input \"" + input.name + "\" is not an array of numbers or strings",
                           .details = {"expected: " + type_string(input), "given:    " + type_name},
                           .remedy = "pass a NumPy array or a DLPack tensor of the expected type"});
  }
  if (dtype == DType::kString) {
    if (std::optional<Tensor> tensor = copy_strings(array)) return std::move(*tensor);
    throw Error("input \"" + input.name + "\" has missing strings", "give a str or bytes for each element");
  }
  owners.push_back(array);
  return borrow_elements(array, *dtype).value();
}

Tensor writable_tensor_from_numpy(nb::handle array, DType dtype) {
  if (const nb::object given = nb::getattr(array, dtype_attribute); !given.equal(numpy_dtype(dtype))) {
    throw Error("it is " + to_text(nb::str(given)) + ", not " + std::string(name_of(dtype)),
                "give an array of the output's type");
  }
  if (!nb::cast<bool>(array.attr("flags").attr("writeable"))) throw Error("it is read-only", "give a writable array");
  std::optional<Tensor> tensor = borrow_elements(array, dtype);
  if (!tensor) throw Error("its elements are not contiguous, row-major and aligned", "give a contiguous array");
  return std::move(*tensor);
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return strings_to_numpy(tensor);
  return array_type(to_tuple(tensor.shape()), numpy_dtype(tensor.dtype()), nb::cast(HostBuffer{tensor}));
}

}  // namespace camshaft::python
