#include "backends/cuda/gpu.h"

#include <algorithm>

#include "backends/cuda/capture.h"
#include "base/hash.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

CUdevice device_at(int index) {
  const int count = count_gpus();
  if (index < 0 || index >= count) {
    throw Error(fmt::format("there is no GPU {}: CUDA sees {}", index, count),
                "choose another, or check CUDA_VISIBLE_DEVICES");
  }
  CUdevice device = 0;
  expect(driver().cuDeviceGet(&device, index), "find the GPU");
  return device;
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  expect(driver().cuDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

}  // namespace

int count_gpus() {
  int count = 0;
  expect(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Target describe_gpu(int index) {
  const CUdevice device = device_at(index);
  char name[256] = {};
  expect(driver().cuDeviceGetName(name, sizeof(name), device), "query the GPU");
  return {.name = name,
          .architecture = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                          attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .max_shared_bytes = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

std::optional<PeakRates> peak_rates_of(int index) {
  const CUdevice device = device_at(index);
  const Target target = describe_gpu(index);
  const auto attribute_or_zero = [&](CUdevice_attribute attribute) {
    int value = 0;
    return driver().cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
  };
  // Clocks are in kilohertz, and memory moves data on both edges of its own.
  const double cycles = 1e3 * attribute_or_zero(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * target.multiprocessors;
  const double transfers = 2e3 * attribute_or_zero(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  const double bytes = transfers * attribute_or_zero(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  if (cycles <= 0 || bytes <= 0) return std::nullopt;
  const Architecture::Rates flops = target.features().flops;
  return PeakRates{bytes, cycles * flops.float32, cycles * flops.tf32, cycles * flops.half};
}

bool is_prohibited(int index) {
  return attribute_of(device_at(index), CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED;
}

Gpu::Gpu(int index)
    : index_(index),
      target_(describe_gpu(index)),
      is_integrated_(attribute_of(device_at(index), CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0),
      context_(CudaContext::on(device_at(index))),
      upload_stream_(make_stream()) {}

std::shared_ptr<void> Gpu::allocate(size_t bytes) const {
  release_ended_captures();
  const ContextScope scope(context_);
  CUdeviceptr address = 0;
  if (const CUresult result = driver().cuMemAlloc(&address, std::max<size_t>(bytes, 1)); result != CUDA_SUCCESS) {
    size_t free = 0;
    size_t total = 0;
    driver().cuMemGetInfo(&free, &total);
    fail_driver(result, fmt::format("allocate {} MiB on the GPU, where {} of {} are free", bytes >> 20, free >> 20,
                                    total >> 20));
  }
  return own(pointer_to(address), [](void* memory) { driver().cuMemFree(address_of(memory)); });
}

std::shared_ptr<void> Gpu::allocate_pinned(size_t bytes) const {
  const ContextScope scope(context_);
  void* memory = nullptr;
  expect(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocate host memory for the GPU");
  return own(memory, driver().cuMemFreeHost);
}

Owned<CUstream> Gpu::make_stream() const {
  const ContextScope scope(context_);
  CUstream stream = nullptr;
  expect(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return own(stream, driver().cuStreamDestroy);
}

Owned<CUevent> Gpu::make_event(bool timed) const {
  const ContextScope scope(context_);
  CUevent event = nullptr;
  expect(driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "create an event");
  return own(event, driver().cuEventDestroy);
}

std::shared_ptr<void> Gpu::upload(const Tensor& constant) {
  const std::string key = fingerprint({static_cast<const char*>(constant.data()), constant.size_bytes()});
  const std::lock_guard lock(mutex_);
  Uploaded& known = constants_[key];
  if (auto memory = known.memory.lock()) return memory;

  const ContextScope scope(context_);
  auto memory = allocate(constant.size_bytes());
  if (constant.size_bytes() > 0) {
    expect(driver().cuMemcpyHtoDAsync(address_of(memory.get()), constant.data(), constant.size_bytes(),
                                      upload_stream_.get()),
           "upload weights");
    expect(driver().cuStreamSynchronize(upload_stream_.get()), "upload weights");
  }
  known = {memory, constant.size_bytes()};
  return memory;
}

size_t Gpu::uploaded_bytes() {
  const std::lock_guard lock(mutex_);
  size_t bytes = 0;
  for (const auto& [key, uploaded] : constants_) bytes += uploaded.memory.expired() ? 0 : uploaded.bytes;
  return bytes;
}

int Gpu::register_fault_sites(const Origins& origins) {
  const std::lock_guard lock(mutex_);
  const auto known = std::search(fault_sites_.begin(), fault_sites_.end(), origins.begin(), origins.end());
  const auto position = known - fault_sites_.begin();
  if (known == fault_sites_.end()) fault_sites_.insert(known, origins.begin(), origins.end());
  return static_cast<int>(position) + 1;
}

OriginRef Gpu::fault_site(int number) {
  const std::lock_guard lock(mutex_);
  return number >= 1 && number <= std::ssize(fault_sites_) ? fault_sites_[number - 1] : nullptr;
}

}  // namespace camshaft::cuda
