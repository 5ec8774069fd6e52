#include "tensorrt/driver.h"

#include <camshaft/error.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>

namespace camshaft::tensorrt {
namespace {

/// Whether the driver is there, and its function succeeded.
template <class... Arguments>
bool call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

std::optional<Device> current_gpu() {
  int index = 0;
  return call_driver("cuCtxGetDevice", &index) ? std::optional(Device{Device::Kind::kCuda, index}) : std::nullopt;
}

bool is_device_address(const void* address) {
  constexpr int kMemoryTypeAttribute = 2;
  constexpr unsigned kDeviceMemory = 2;
  unsigned type = 0;
  return call_driver("cuPointerGetAttribute", &type, kMemoryTypeAttribute, address) && type == kDeviceMemory;
}

void read_into(const Tensor& tensor, const void* address) {
  if (tensor.size_bytes() == 0) return;
  if (address == nullptr) throw Error("a buffer has a null address");
  if (!is_device_address(address)) {
    std::memcpy(tensor.data(), address, tensor.size_bytes());
  } else if (!call_driver("cuMemcpyDtoH_v2", tensor.data(), address, tensor.size_bytes())) {
    throw Error(fmt::format("{} bytes cannot be read at the GPU's address {}", tensor.size_bytes(), address),
                "check that the buffer is large enough");
  }
}

void record_event(void* event, void* stream) { call_driver("cuEventRecord", event, stream); }
void synchronize_stream(void* stream) { call_driver("cuStreamSynchronize", stream); }

}  // namespace camshaft::tensorrt
