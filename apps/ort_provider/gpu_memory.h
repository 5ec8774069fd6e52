// What ONNX Runtime needs in order to keep tensors on a GPU: an allocator, and copies.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "ort.h"
#include "plan/backend.h"

namespace camshaft::ort {

inline constexpr uint32_t kNvidiaVendorId = 0x10de;

/// The memory that scripts call "cuda", when they bind a buffer or make an OrtValue.
Ort::MemoryInfo gpu_memory_info(int index);

/// Keeps freed blocks, because ONNX Runtime allocates a run's inputs and outputs anew each time, and the driver is slow
/// at that. Nothing still uses a block when it is freed, since every run and copy ends before it returns.
class GpuAllocator : public OrtAllocator {
 public:
  explicit GpuAllocator(int index);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  void* allocate(size_t bytes);
  void recycle(void* address);
  std::shared_ptr<void> allocate_from_driver(size_t bytes);

  const Ort::MemoryInfo info_;
  std::mutex mutex_;
  std::shared_ptr<Backend> backend_;  ///< Opened at first use: ONNX Runtime makes an allocator for every GPU.
  std::map<void*, Block> blocks_;
  /// By size. Taking the lowest address gives like runs the same addresses, so their CUDA graphs need no update.
  std::map<size_t, std::set<void*>> free_addresses_;
};

/// Copies to, from and within GPUs. A copy is complete when it returns.
class GpuCopier : public OrtDataTransferImpl {
 public:
  GpuCopier();

 private:
  struct Lane {
    std::shared_ptr<Backend> backend;
    std::unique_ptr<Stream> stream;
  };

  void copy(Ort::ConstValue from, Ort::UnownedValue to, OrtSyncStream* after);

  std::mutex mutex_;
  std::map<int, Lane> lanes_;  ///< By GPU.
};

}  // namespace camshaft::ort
