#pragma once

#include <camshaft/io.h>

#include <vector>

#include "python.h"

namespace camshaft::python {

nb::tuple to_tuple(const Shape& shape);
bool is_numpy_array(nb::handle value);
nb::handle numpy_dtype(DType dtype);

/// Takes an array in any layout, or anything that NumPy can make one of. It copies only if it must. The tensor lives
/// as long as what is appended to `owners`.
Tensor tensor_from_numpy(nb::handle value, const IoSpec& input, std::vector<nb::object>& owners);
/// The array's own memory, or a failure that says why elements of `dtype` cannot be written there.
Tensor writable_tensor_from_numpy(nb::handle array, DType dtype);
/// An array that shares the elements of a host tensor.
nb::object to_numpy(const Tensor& tensor);

}  // namespace camshaft::python
