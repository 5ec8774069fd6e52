#include "gpu_memory.h"

#include <camshaft/error.h>

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "engine/backends.h"

namespace camshaft::ort {
namespace {

std::shared_ptr<Backend> open_gpu(int index) { return open_backend({.device = Device{Device::Kind::kCuda, index}}); }

/// Rounds up to one of four sizes in each doubling, so that tensors of varying shape share blocks.
size_t block_size_for(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 256);
  return std::max(bytes, (std::max<size_t>(bytes, 1) + step - 1) / step * step);
}

bool is_host(const OrtMemoryDevice* device) {
  return Ort::GetEpApi().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU;
}

bool is_gpu(const OrtMemoryDevice* device) {
  return Ort::GetEpApi().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_GPU &&
         Ort::GetEpApi().MemoryDevice_GetVendorId(device) == kNvidiaVendorId;
}

}  // namespace

Ort::MemoryInfo gpu_memory_info(int index) {
  return {"Cuda",
          OrtMemoryInfoDeviceType_GPU,
          kNvidiaVendorId,
          static_cast<uint32_t>(index),
          OrtDeviceMemoryType_DEFAULT,
          /*alignment=*/0,
          OrtDeviceAllocator};
}

GpuAllocator::GpuAllocator(int index) : OrtAllocator{.version = ORT_API_VERSION}, info_(gpu_memory_info(index)) {
  Alloc = [](OrtAllocator* self, size_t bytes) -> void* {
    try {
      return static_cast<GpuAllocator*>(self)->allocate(bytes);
    } catch (const std::exception& error) {
      log_message(LogLevel::kError, error.what());
      return nullptr;
    }
  };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* address) { static_cast<GpuAllocator*>(self)->recycle(address); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* { return static_cast<const GpuAllocator*>(self)->info_; };
}

void* GpuAllocator::allocate(size_t bytes) {
  const size_t size = block_size_for(bytes);
  const std::lock_guard lock(mutex_);
  if (std::set<void*>& free = free_addresses_[size]; !free.empty()) return free.extract(free.begin()).value();
  std::shared_ptr<void> memory = allocate_from_driver(size);
  void* const address = memory.get();
  blocks_[address] = {std::move(memory), size};
  return address;
}

void GpuAllocator::recycle(void* address) {
  const std::lock_guard lock(mutex_);
  if (const auto block = blocks_.find(address); block != blocks_.end()) {
    free_addresses_[block->second.bytes].insert(address);
  }
}

std::shared_ptr<void> GpuAllocator::allocate_from_driver(size_t bytes) {
  if (!backend_) backend_ = open_gpu(info_.GetDeviceId());
  try {
    return backend_->allocate(bytes);
  } catch (const Error&) {  // The GPU is full, perhaps of our own free blocks.
    for (const auto& entry : free_addresses_) {
      for (void* address : entry.second) blocks_.erase(address);
    }
    free_addresses_.clear();
    return backend_->allocate(bytes);
  }
}

GpuCopier::GpuCopier() : OrtDataTransferImpl{.ort_version_supported = ORT_API_VERSION} {
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<GpuCopier*>(self); };
  CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
    return is_gpu(from) ? is_gpu(to) || is_host(to) : is_host(from) && is_gpu(to);
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                   size_t count) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        static_cast<GpuCopier*>(self)->copy(Ort::ConstValue(from[i]), Ort::UnownedValue(to[i]),
                                            streams != nullptr ? streams[i] : nullptr);
      }
    });
  };
}

void GpuCopier::copy(Ort::ConstValue from, Ort::UnownedValue to, OrtSyncStream* after) {
  const size_t bytes = from.GetTensorSizeInBytes();
  if (to.GetTensorSizeInBytes() != bytes) throw Error("cannot copy between tensors of different sizes");
  if (bytes == 0) return;
  const OrtMemoryDevice* source = Ort::GetEpApi().Value_GetMemoryDevice(from);
  const OrtMemoryDevice* target = Ort::GetEpApi().Value_GetMemoryDevice(to);
  const auto index = static_cast<int>(Ort::GetEpApi().MemoryDevice_GetDeviceId(is_host(source) ? target : source));

  const std::lock_guard lock(mutex_);
  Lane& lane = lanes_[index];
  if (!lane.stream) {
    lane.backend = open_gpu(index);
    lane.stream = lane.backend->make_stream();
  }
  lane.stream->attach(after != nullptr ? Ort::GetApi().SyncStream_GetHandle(after) : nullptr);
  if (is_host(source)) {
    lane.stream->upload(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes);
  } else if (is_host(target)) {
    lane.stream->download(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes);
  } else {
    lane.stream->copy(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes);
  }
  lane.stream->synchronize();
}

}  // namespace camshaft::ort
