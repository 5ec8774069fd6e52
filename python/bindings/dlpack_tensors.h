// Translates between Tensor and DLPack's C structures.
#pragma once

#include <camshaft/tensor.h>
#include <dlpack/dlpack.h>

#include <optional>

#include "python.h"

namespace camshaft::python {

/// Strings have none, and neither have types of under eight bits, which DLPack packs.
bool has_dlpack_form(DType dtype);
DLDevice to_dlpack(Device device);

/// A tensor that refers to the elements without owning them, or nothing if they are not dense and row-major. It fails
/// for a device or element type that Camshaft lacks.
std::optional<Tensor> borrow_dlpack(const DLTensor& source);
/// The tensor in a capsule from __dlpack__(). The capsule is left unconsumed, and so remains its owner.
const DLTensor& tensor_in_capsule(nb::handle capsule);
/// False if the capsule says that its tensor is read-only, or a copy.
bool is_writable(nb::handle capsule);

/// Each holds a copy of `tensor`, until a deleter that needs no GIL is called.
DLManagedTensorVersioned* make_managed(const Tensor& tensor);
nb::object make_capsule(const Tensor& tensor, bool versioned);

}  // namespace camshaft::python
