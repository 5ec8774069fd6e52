#pragma once

#include <cstddef>
#include <memory>

#include "plan/backend.h"

namespace camshaft {

/// An address, and what keeps it valid. Without an owner, it is borrowed for the length of a run.
struct Memory {
  void* data = nullptr;
  std::shared_ptr<const void> owner;
};

/// One executor's device memory: an arena for the temporaries of whichever segment is running, and a cache of buffers
/// for the values that outlast a segment.
class DeviceMemory {
 public:
  DeviceMemory(Backend& backend, Stream& stream);

  /// At least `bytes`. Growing moves it, and keeps nothing.
  void* arena(size_t bytes);

  /// A buffer that returns to the cache with its last owner, on any thread, or is freed if the cache has gone. It is
  /// reused only on the native stream that it was taken for, whose order then protects its earlier users. The same
  /// sequence of requests gets the same addresses, which lets a back end replay what it has recorded.
  Memory take(size_t bytes);

  /// Frees idle buffers beyond a few runs' needs.
  void begin_run();
  size_t peak_bytes() const { return peak_bytes_; }

 private:
  class Cache;
  struct Lease;
  void free_arena();
  std::shared_ptr<void> allocate(size_t bytes);

  Backend& backend_;
  Stream& stream_;
  uint64_t stream_identity_ = 0;  ///< In this run.
  std::shared_ptr<Cache> cache_;
  std::shared_ptr<void> arena_;
  size_t arena_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace camshaft
