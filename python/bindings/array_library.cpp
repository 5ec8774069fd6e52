#include "array_library.h"

#include <nanobind/stl/optional.h>

#include <unordered_map>

#include "dlpack_tensors.h"
#include "numpy_arrays.h"

namespace camshaft::python {
namespace {

const DLPackExchangeAPI* exchange_api_of(nb::handle type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  const bool is_usable =
      api->header.version.major == DLPACK_MAJOR_VERSION && api->dltensor_from_py_object_no_sync != nullptr;
  return is_usable ? api : nullptr;
}

/// The array API's __dlpack__. In its numbering, 1 and None are the default stream, and -1 asks for no ordering.
nb::object export_array(const DeviceArray& array, std::optional<intptr_t> stream, nb::handle max_version,
                        nb::handle dl_device, std::optional<bool> copy) {
  const DLDevice device = to_dlpack(array.tensor.device());
  const bool is_moved =
      !dl_device.is_none() && !dl_device.equal(nb::make_tuple(static_cast<int>(device.device_type), device.device_id));
  if (copy.value_or(false) || is_moved) throw nb::buffer_error("a Camshaft output is shared where it is, not copied");
  if (!array.tensor.device().is_cpu() && stream != -1) {
    void* const consumer = stream.value_or(1) == 1 ? nullptr : reinterpret_cast<void*>(*stream);
    if (consumer != array.stream || is_per_thread(consumer)) array.producer->release_to(consumer);
  }
  return make_capsule(array.tensor, !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1);
}

}  // namespace

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def("__dlpack__", export_array, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(), nb::arg("copy") = nb::none())
      .def("__dlpack_device__",
           [](const DeviceArray& array) {
             const DLDevice device = to_dlpack(array.tensor.device());
             return nb::make_tuple(static_cast<int>(device.device_type), device.device_id);
           })
      .def_prop_ro("shape", [](const DeviceArray& array) { return to_tuple(array.tensor.shape()); })
      .def_prop_ro("dtype", [](const DeviceArray& array) { return numpy_dtype(array.tensor.dtype()); });
}

const ArrayLibrary* ArrayLibrary::of(nb::handle value) {
  // The types and adapters are never released, so that no other type can take a known one's address.
  static std::unordered_map<PyObject*, ArrayLibrary> known;
  const nb::handle type = value.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return &found->second;
  if (!nb::hasattr(type, "__dlpack__")) return nullptr;
  const ArrayLibrary library(package_attribute("_dlpack", "adapter_for")(value).release(), exchange_api_of(type));
  return &known.emplace(type.inc_ref().ptr(), library).first->second;
}

Tensor ArrayLibrary::borrow(nb::handle array, Borrowings& borrowings) const {
  if (std::optional<Tensor> tensor = borrow_directly(array, borrowings)) return std::move(*tensor);
  return lend(array, /*writable=*/false, borrowings).tensor;
}

LentArray ArrayLibrary::borrow_writable(nb::handle array, Borrowings& borrowings) const {
  if (std::optional<Tensor> tensor = borrow_directly(array, borrowings)) return {std::move(*tensor)};
  return lend(array, /*writable=*/true, borrowings);
}

LentArray ArrayLibrary::lend(nb::handle array, bool writable, Borrowings& borrowings) const {
  std::optional<uintptr_t> chosen;
  if (borrowings.stream) chosen = reinterpret_cast<uintptr_t>(*borrowings.stream);
  const nb::object exported = call_python(adapter_.attr("export"), array, chosen, writable);
  const nb::object capsule = exported.attr("capsule");
  borrowings.owners.push_back(capsule);
  if (const StreamChoice stream = to_stream(nb::cast<std::optional<uintptr_t>>(exported.attr("stream")))) {
    borrowings.stream = stream;
  }
  const bool crosses_streams = nb::cast<bool>(exported.attr("crosses_streams"));
  borrowings.crosses_streams |= crosses_streams;
  std::optional<Tensor> tensor = borrow_dlpack(tensor_in_capsule(capsule));
  if (!tensor)
    throw Error("its elements are not contiguous and row-major",
                writable ? "give a contiguous array" : "pass a contiguous copy");
  if (writable && !is_writable(capsule)) throw Error("it is read-only", "give a writable array");
  return {std::move(*tensor), crosses_streams,
          to_stream(nb::cast<std::optional<uintptr_t>>(exported.attr("home_stream")))};
}

std::optional<Tensor> ArrayLibrary::borrow_directly(nb::handle array, Borrowings& borrowings) const {
  DLTensor source{};
  if (api_ != nullptr && api_->dltensor_from_py_object_no_sync(array.ptr(), &source) != 0) throw nb::python_error();
  std::optional<Tensor> tensor = api_ != nullptr ? borrow_dlpack(source) : std::nullopt;
  if (tensor && (tensor->device().is_cpu() || joins_stream(source.device.device_id, borrowings))) {
    borrowings.owners.push_back(nb::borrow(array));
  } else {
    tensor.reset();
  }
  return tensor;
}

bool ArrayLibrary::joins_stream(int gpu, Borrowings& borrowings) const {
  const std::pair place(this, gpu);
  if (borrowings.on_stream == place) return true;
  void* current = nullptr;
  if (api_->current_work_stream(kDLCUDA, gpu, &current) != 0) throw nb::python_error();
  if (borrowings.stream.value_or(current) != current) return false;
  borrowings.stream = current;
  borrowings.on_stream = place;
  return true;
}

nb::object ArrayLibrary::wrap(DeviceArray output) const {
  if (api_ != nullptr) {
    void* current = output.stream;
    const Device device = output.tensor.device();
    if (!device.is_cpu() && api_->current_work_stream(kDLCUDA, device.index, &current) != 0) throw nb::python_error();
    if (current == output.stream) {
      void* array = nullptr;
      if (api_->managed_tensor_to_py_object_no_sync(make_managed(output.tensor), &array) != 0) throw nb::python_error();
      return nb::steal(static_cast<PyObject*>(array));
    }
  }
  return call_python(adapter_.attr("wrap"), nb::cast(std::move(output)));
}

}  // namespace camshaft::python
