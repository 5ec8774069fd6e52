#include "c_interface/tensors.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include "base/host_tensor.h"

namespace camshaft {

CamshaftTensor TensorExports::add(const Tensor& tensor) {
  const Tensor& held = tensors_.emplace_back(tensor);
  void* data = held.data();
  if (held.dtype() == DType::kString) {
    std::vector<CamshaftString>& views = strings_.emplace_back();
    for (const std::string& text : held.elements<std::string>()) views.push_back({text.data(), text.size()});
    data = views.data();
  }
  return {static_cast<int32_t>(held.dtype()), held.rank(), held.shape().data(), data, to_c(held.device())};
}

CamshaftDevice to_c(Device device) { return {device.is_cpu() ? CAMSHAFT_CPU : CAMSHAFT_CUDA, device.index}; }

DType dtype_from_c(int32_t dtype) {
  if (const std::optional<DType> known = dtype_numbered(dtype)) return *known;
  throw Error(fmt::format("{} is not an element type", dtype), "use a constant such as CAMSHAFT_FLOAT32");
}

Shape shape_from_c(const int64_t* shape, int32_t rank) {
  if (rank < 0 || (rank > 0 && shape == nullptr)) {
    throw Error("a shape is null, or its rank is negative", "give one extent for each axis");
  }
  return {shape, shape + rank};
}

Tensor tensor_from_c(const CamshaftTensor& tensor) {
  const DType dtype = dtype_from_c(tensor.dtype);
  Shape shape = shape_from_c(tensor.shape, tensor.rank);
  if (element_count(shape) > 0 && tensor.data == nullptr) throw Error("a tensor's data is null", "give its elements");
  const bool on_gpu = tensor.device.kind == CAMSHAFT_CUDA && dtype != DType::kString;
  if (!on_gpu && tensor.device.kind != CAMSHAFT_CPU) {
    throw Error("a tensor's device is not valid for it", "use CAMSHAFT_CPU, or for numbers CAMSHAFT_CUDA");
  }
  if (dtype != DType::kString) {
    return {dtype, std::move(shape), tensor.data, nullptr,
            on_gpu ? Device{Device::Kind::kCuda, tensor.device.index} : Device{}};
  }
  Tensor strings(dtype, std::move(shape));
  const auto* source = static_cast<const CamshaftString*>(tensor.data);
  for (std::string& text : strings.elements<std::string>()) {
    if (source->data != nullptr) text.assign(source->data, source->size);
    ++source;
  }
  return strings;
}

}  // namespace camshaft
