#include "dlpack_tensors.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <type_traits>

#include "base/host_tensor.h"

namespace camshaft::python {
namespace {

struct TypeCode {
  DType dtype;
  DLDataTypeCode code;
};

constexpr TypeCode kTypeCodes[] = {
    {DType::kFloat32, kDLFloat},
    {DType::kFloat16, kDLFloat},
    {DType::kFloat64, kDLFloat},
    {DType::kBFloat16, kDLBfloat},
    {DType::kInt64, kDLInt},
    {DType::kInt32, kDLInt},
    {DType::kInt16, kDLInt},
    {DType::kInt8, kDLInt},
    {DType::kUInt64, kDLUInt},
    {DType::kUInt32, kDLUInt},
    {DType::kUInt16, kDLUInt},
    {DType::kUInt8, kDLUInt},
    {DType::kBool, kDLBool},
    {DType::kFloat8E4M3FN, kDLFloat8_e4m3fn},
    {DType::kFloat8E4M3FNUZ, kDLFloat8_e4m3fnuz},
    {DType::kFloat8E5M2, kDLFloat8_e5m2},
    {DType::kFloat8E5M2FNUZ, kDLFloat8_e5m2fnuz},
    {DType::kFloat8E8M0, kDLFloat8_e8m0fnu},
};

std::optional<DLDataType> dlpack_type(DType dtype) {
  for (const TypeCode& entry : kTypeCodes) {
    if (entry.dtype == dtype)
      return DLDataType{static_cast<uint8_t>(entry.code), static_cast<uint8_t>(size_of(dtype) * 8), 1};
  }
  return std::nullopt;
}

DType dtype_of(DLDataType type) {
  for (const TypeCode& entry : kTypeCodes) {
    if (entry.code == type.code && size_of(entry.dtype) * 8 == type.bits && type.lanes == 1) return entry.dtype;
  }
  throw Error(fmt::format("its element type (DLPack code {}, {} bits) is not supported", type.code, type.bits),
              "convert it to the expected type");
}

Device device_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return {};
    case kDLCUDA:
    case kDLCUDAManaged: return {Device::Kind::kCuda, device.device_id};
    default:
      throw Error(fmt::format("its device (DLPack type {}) is not supported", static_cast<int>(device.device_type)),
                  "move it to the CPU or a CUDA device");
  }
}

bool is_dense(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  int64_t expected = 1;
  bool dense = true;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] == 0) return true;
    dense = dense && (tensor.shape[axis] == 1 || tensor.strides[axis] == expected);
    expected *= tensor.shape[axis];
  }
  return dense;
}

template <class Managed>
constexpr const char* kCapsuleName = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <class Managed>
Managed* share(const Tensor& tensor) {
  struct Holder {
    Tensor tensor;
    Ints strides;
    Managed managed;
  };
  auto* holder = new Holder{tensor, strides_of(tensor.shape()), {}};
  Managed& managed = holder->managed;
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  }
  managed.manager_ctx = holder;
  managed.deleter = [](Managed* self) { delete static_cast<Holder*>(self->manager_ctx); };
  managed.dl_tensor = {.data = tensor.data(),
                       .device = to_dlpack(tensor.device()),
                       .ndim = tensor.rank(),
                       .dtype = dlpack_type(tensor.dtype()).value(),
                       .shape = const_cast<int64_t*>(holder->tensor.shape().data()),
                       .strides = holder->strides.data()};
  return &managed;
}

/// Null if the capsule is of another kind, or a consumer has taken its tensor, which renames it.
template <class Managed>
Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
nb::object capsule_of(const Tensor& tensor) {
  const auto delete_if_unused = [](PyObject* capsule) {
    if (Managed* managed = contents_of<Managed>(capsule)) managed->deleter(managed);
  };
  return nb::steal(PyCapsule_New(share<Managed>(tensor), kCapsuleName<Managed>, delete_if_unused));
}

}  // namespace

bool has_dlpack_form(DType dtype) { return dlpack_type(dtype).has_value(); }

DLDevice to_dlpack(Device device) { return {device.is_cpu() ? kDLCPU : kDLCUDA, device.index}; }

std::optional<Tensor> borrow_dlpack(const DLTensor& source) {
  if (!is_dense(source)) return std::nullopt;
  return Tensor(dtype_of(source.dtype), Shape(source.shape, source.shape + source.ndim),
                static_cast<char*>(source.data) + source.byte_offset, nullptr, device_of(source.device));
}

const DLTensor& tensor_in_capsule(nb::handle capsule) {
  if (const auto* managed = contents_of<DLManagedTensor>(capsule.ptr())) return managed->dl_tensor;
  const auto* managed = contents_of<DLManagedTensorVersioned>(capsule.ptr());
  if (managed == nullptr || managed->version.major != DLPACK_MAJOR_VERSION) {
    throw Error("its __dlpack__() did not give a DLPack 1 capsule", "pass a NumPy array");
  }
  return managed->dl_tensor;
}

bool is_writable(nb::handle capsule) {
  const auto* managed = contents_of<DLManagedTensorVersioned>(capsule.ptr());
  return managed == nullptr || (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
}

DLManagedTensorVersioned* make_managed(const Tensor& tensor) { return share<DLManagedTensorVersioned>(tensor); }

nb::object make_capsule(const Tensor& tensor, bool versioned) {
  return versioned ? capsule_of<DLManagedTensorVersioned>(tensor) : capsule_of<DLManagedTensor>(tensor);
}

}  // namespace camshaft::python
