#include "runtime/held_value.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/host_tensor.h"

namespace camshaft {
namespace {

constexpr size_t kFirstStackBytes = size_t{1} << 20;

bool is_sole_owner(const std::optional<Memory>& memory) { return memory && memory->owner.use_count() == 1; }

}  // namespace

bool is_aligned_for_kernels(const void* address) {
  return address != nullptr && reinterpret_cast<uintptr_t>(address) % kKernelAlignment == 0;
}

void HeldValue::borrow(const Tensor& tensor) {
  release();
  dtype = tensor.dtype();
  shape = tensor.shape();
  bytes = tensor.size_bytes();
  is_part = false;
  (tensor.device().is_cpu() ? host : device) = Memory{tensor.data(), nullptr};
}

void HeldValue::hold(const Tensor& tensor) {
  borrow(tensor);
  (host ? host : device)->owner = tensor.owner();
}

const Memory& Transfers::on_device(HeldValue& value) {
  if (!value.device && device_.is_cpu()) value.device = value.host;
  if (!value.device || !is_aligned_for_kernels(value.device->data)) {
    Memory memory = memory_.take(value.bytes);
    copy_to_device(memory.data, value);
    value.device = std::move(memory);
  }
  return *value.device;
}

const Memory& Transfers::on_host(HeldValue& value) {
  if (value.host) return *value.host;
  if (device_.is_cpu()) {
    stream_.synchronize();
    value.host = value.device;
  } else {
    const Tensor tensor(value.dtype, value.shape);
    copy(tensor, value);
    value.host = Memory{tensor.data(), tensor.owner()};
  }
  stream_.check_faults();
  return *value.host;
}

Tensor Transfers::host_tensor(HeldValue& value) {
  const Memory& memory = on_host(value);
  return {value.dtype, value.shape, memory.data, memory.owner};
}

void Transfers::copy_to_device(void* to, const HeldValue& from) {
  if (from.bytes == 0) return;
  if (from.device) {
    stream_.copy(to, from.device->data, from.bytes);
  } else {
    stream_.begin_upload(to, from.host->data, from.bytes);
  }
}

void Transfers::copy(const Tensor& to, const HeldValue& from) {
  if (from.bytes == 0) return;
  if (!to.device().is_cpu()) {
    copy_to_device(to.data(), from);
  } else if (!from.host) {
    stream_.download(to.data(), from.device->data, from.bytes);
  } else if (from.dtype == DType::kString) {
    std::copy_n(static_cast<const std::string*>(from.host->data), to.element_count(),
                to.elements<std::string>().data());
  } else {
    std::memcpy(to.data(), from.host->data, from.bytes);
  }
}

Tensor Transfers::give_away(HeldValue& value, bool to_host) {
  const Device side = to_host || value.dtype == DType::kString ? Device() : device_;
  // The value keeps the address but not the owner, so that a second request gets a copy.
  if (side == device_ && is_sole_owner(value.device) && !value.is_part) {
    return {value.dtype, value.shape, value.device->data, std::move(value.device->owner), side};
  }
  if (side.is_cpu() && is_sole_owner(value.host)) {
    return {value.dtype, value.shape, value.host->data, std::move(value.host->owner)};
  }
  Memory memory = side.is_cpu() ? Memory() : memory_.take(value.bytes);
  Tensor tensor = side.is_cpu() ? Tensor(value.dtype, value.shape)
                                : Tensor(value.dtype, value.shape, memory.data, std::move(memory.owner), side);
  copy(tensor, value);
  return tensor;
}

void TripNumbers::hold(int64_t trip, HeldValue& value, Transfers& transfers) {
  constexpr int64_t kNumbersPerUpload = 256;
  value.hold(tensor_of_ints(DType::kInt64, {}, {&trip, 1}));
  if (!are_read_on_gpu_) return;
  if (trip % kNumbersPerUpload == 0) {
    constexpr size_t kPitch = kKernelAlignment / sizeof(int64_t);
    Ints numbers(std::min(kNumbersPerUpload, limit_ - trip) * kPitch);
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = trip + static_cast<int64_t>(i / kPitch);
    uploaded_ = transfers.memory().take(numbers.size() * sizeof(int64_t));
    transfers.stream().upload(uploaded_.data, numbers.data(), numbers.size() * sizeof(int64_t));
  }
  value.device =
      Memory{static_cast<std::byte*>(uploaded_.data) + trip % kNumbersPerUpload * kKernelAlignment, uploaded_.owner};
  value.is_part = true;
}

void Stack::push(HeldValue& value, int64_t limit, Transfers& transfers) {
  if (count_ == 0) {
    dtype_ = value.dtype;
    item_shape_ = value.shape;
    item_bytes_ = value.bytes;
  }
  if (dtype_ == DType::kString) {
    const std::span<std::string> items = transfers.host_tensor(value).elements<std::string>();
    strings_.insert(strings_.end(), items.begin(), items.end());
  } else {
    if (count_ == capacity_) grow(limit, transfers);
    transfers.copy_to_device(static_cast<std::byte*>(memory_.data) + count_ * item_bytes_, value);
  }
  ++count_;
}

void Stack::grow(int64_t limit, Transfers& transfers) {
  const auto first_capacity = static_cast<int64_t>(kFirstStackBytes / std::max<size_t>(item_bytes_, 1)) + 1;
  capacity_ = std::min(limit, std::max(first_capacity, 2 * capacity_));
  Memory larger = transfers.memory().take(capacity_ * item_bytes_);
  if (count_ * item_bytes_ > 0) transfers.stream().copy(larger.data, memory_.data, count_ * item_bytes_);
  memory_ = std::move(larger);
}

void Stack::finish(HeldValue& stacked) {
  Shape shape = item_shape_;
  shape.insert(shape.begin(), count_);
  if (dtype_ == DType::kString) {
    const Tensor tensor(dtype_, std::move(shape));
    std::ranges::move(strings_, tensor.elements<std::string>().begin());
    stacked.hold(tensor);
    return;
  }
  stacked = {.dtype = dtype_,
             .shape = std::move(shape),
             .bytes = count_ * item_bytes_,
             .host = std::nullopt,
             .device = std::move(memory_),
             .is_part = capacity_ > 2 * count_};
}

}  // namespace camshaft
