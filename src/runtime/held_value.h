// Values during a run, and their movement between host and device.
#pragma once

#include <camshaft/tensor.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device_memory.h"

namespace camshaft {

/// The host and the devices have one address space, so it does not matter where bytes are said to be.
struct ByteRange {
  ByteRange() = default;
  ByteRange(const void* data, size_t bytes) : begin(reinterpret_cast<uintptr_t>(data)), end(begin + bytes) {}
  explicit ByteRange(const Tensor& tensor) : ByteRange(tensor.data(), tensor.size_bytes()) {}

  bool overlaps(const ByteRange& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }

  uintptr_t begin = 0;
  uintptr_t end = 0;
};

/// A value's elements, on one side or both. They never change, so copies of it share them.
struct HeldValue {
  DType dtype = DType::kFloat32;
  Shape shape;
  size_t bytes = 0;
  std::optional<Memory> host;
  std::optional<Memory> device;
  bool is_part = false;  ///< Whether the device memory's owner may hold much more than this value.

  /// Refers to the tensor's elements, and keeps them alive.
  void hold(const Tensor& tensor);
  /// The same, for a tensor that outlives the run and is never given away.
  void borrow(const Tensor& tensor);
  /// On either side.
  bool overlaps(const ByteRange& range) const {
    return (host && range.overlaps({host->data, bytes})) || (device && range.overlaps({device->data, bytes}));
  }
  void release() {
    host.reset();
    device.reset();
  }
};

/// Brings values to the side where they are needed. When the device is the processor, that takes no copy.
class Transfers {
 public:
  Transfers(Device device, Stream& stream, DeviceMemory& memory) : device_(device), stream_(stream), memory_(memory) {}

  /// Aligned for kernels. The value's host memory may be in use until Stream::end_uploads().
  const Memory& on_device(HeldValue& value);
  /// If the value is only on the device, this waits for it, and throws if a bad index may have spoiled it.
  const Memory& on_host(HeldValue& value);
  Tensor host_tensor(HeldValue& value);

  void copy_to_device(void* to, const HeldValue& from);
  /// `to` has the value's type and element count, and is on either side.
  void copy(const Tensor& to, const HeldValue& from);
  /// A tensor that shares its elements with nothing else. It takes over the value's memory if it can.
  Tensor give_away(HeldValue& value, bool to_host);

  Stream& stream() const { return stream_; }
  DeviceMemory& memory() const { return memory_; }

 private:
  Device device_;
  Stream& stream_;
  DeviceMemory& memory_;
};

bool is_aligned_for_kernels(const void* address);

/// The numbers of a loop's trips. A GPU gets many in one upload, which would otherwise come between any two trips.
class TripNumbers {
 public:
  TripNumbers(int64_t limit, bool are_read_on_gpu) : limit_(limit), are_read_on_gpu_(are_read_on_gpu) {}

  /// To be called for each trip in turn.
  void hold(int64_t trip, HeldValue& value, Transfers& transfers);

 private:
  int64_t limit_;
  bool are_read_on_gpu_;
  Memory uploaded_;
};

/// Collects a value of each trip of a loop along a new first axis.
class Stack {
 public:
  /// Whether `value` has the shape of those before it.
  bool accepts(const HeldValue& value) const { return count_ == 0 || value.shape == item_shape_; }
  const Shape& item_shape() const { return item_shape_; }
  /// There will be no more than `limit` values.
  void push(HeldValue& value, int64_t limit, Transfers& transfers);
  /// After at least one push.
  void finish(HeldValue& stacked);

 private:
  void grow(int64_t limit, Transfers& transfers);

  DType dtype_ = DType::kFloat32;
  Shape item_shape_;
  size_t item_bytes_ = 0;
  int64_t count_ = 0;
  int64_t capacity_ = 0;
  Memory memory_;
  std::vector<std::string> strings_;
};

}  // namespace camshaft
