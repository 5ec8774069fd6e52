// src/tensorrt for camshaft.compat.tensorrt, which gives it TensorRT's own names. Enumerations cross as numbers, and
// addresses as integers.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "../python.h"
#include "tensorrt/basics.h"

namespace camshaft::python {

inline DType from_data_type(int type) { return tensorrt::dtype_of(static_cast<tensorrt::DataType>(type)); }
inline int to_data_type(DType dtype) { return static_cast<int>(tensorrt::data_type_of(dtype)); }
inline void* to_pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }
inline uintptr_t to_address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

/// Calls a Python function from code that may not hold the GIL.
template <class Result, class... Arguments>
Result call_back(nb::handle function, const Arguments&... arguments) {
  return with_gil([&] {
    const nb::object result = call_python(function, arguments...);
    if constexpr (!std::is_void_v<Result>) return nb::cast<Result>(result);
  });
}

void bind_tensorrt_network(nb::module_& module);
void bind_tensorrt_plugins(nb::module_& module);
void bind_tensorrt_runtime(nb::module_& module);

}  // namespace camshaft::python
