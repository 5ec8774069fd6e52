#include "runtime/device_memory.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "runtime/memory_plan.h"

namespace camshaft {
namespace {

/// Idle buffers may total this, plus kIdleRuns times the most that one run has needed.
constexpr size_t kIdleAllowanceBytes = size_t{32} << 20;
constexpr size_t kIdleRuns = 4;

/// Eight sizes to each doubling, so that similar shapes share buffers.
size_t size_class(size_t bytes) {
  const size_t grain = std::max(kArenaAlignment, std::bit_floor(bytes) / 8);
  return std::max(grain, (bytes + grain - 1) / grain * grain);
}

struct Buffer {
  uint64_t stream = 0;
  size_t bytes = 0;
  std::shared_ptr<void> memory;
  uint64_t returned_at = 0;

  auto key() const { return std::tuple(stream, bytes, reinterpret_cast<uintptr_t>(memory.get())); }
};

}  // namespace

class DeviceMemory::Cache {
 public:
  /// The smallest idle buffer that is not wastefully large.
  std::optional<Buffer> take(uint64_t stream, size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::lower_bound(idle_, std::tuple(stream, bytes, uintptr_t{0}), {}, &Buffer::key);
    if (found == idle_.end() || found->stream != stream || found->bytes / 2 > bytes) return std::nullopt;
    Buffer buffer = std::move(*found);
    idle_.erase(found);
    idle_bytes_ -= buffer.bytes;
    count_as_lent(buffer.bytes);
    return buffer;
  }

  void add_lent(size_t bytes) {
    const std::lock_guard lock(mutex_);
    count_as_lent(bytes);
  }

  void give_back(Buffer buffer) {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= buffer.bytes;
    idle_bytes_ += buffer.bytes;
    buffer.returned_at = ++clock_;
    const auto place = std::ranges::lower_bound(idle_, buffer.key(), {}, &Buffer::key);
    idle_.insert(place, std::move(buffer));
  }

  void begin_run() {
    const std::lock_guard lock(mutex_);
    lent_before_run_ = lent_bytes_;
  }

  /// Frees the longest idle buffers, down to the allowance, or all of them.
  void trim(bool everything) {
    std::vector<Buffer> freed;  // Freeing waits for the device, so it happens after the lock is released.
    const std::lock_guard lock(mutex_);
    const size_t limit = everything ? 0 : kIdleAllowanceBytes + kIdleRuns * most_for_one_run_;
    if (idle_bytes_ <= limit) return;
    std::ranges::sort(idle_, std::greater(), &Buffer::returned_at);
    for (; idle_bytes_ > limit; idle_.pop_back()) {
      idle_bytes_ -= idle_.back().bytes;
      freed.push_back(std::move(idle_.back()));
    }
    std::ranges::sort(idle_, {}, &Buffer::key);
  }

  size_t held_bytes() {
    const std::lock_guard lock(mutex_);
    return lent_bytes_ + idle_bytes_;
  }

 private:
  void count_as_lent(size_t bytes) {
    lent_before_run_ = std::min(lent_before_run_, lent_bytes_);
    lent_bytes_ += bytes;
    most_for_one_run_ = std::max(most_for_one_run_, lent_bytes_ - lent_before_run_);
  }

  std::mutex mutex_;
  std::vector<Buffer> idle_;  ///< By key.
  size_t idle_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t lent_before_run_ = 0;
  size_t most_for_one_run_ = 0;
  uint64_t clock_ = 0;
};

struct DeviceMemory::Lease {
  Lease(std::weak_ptr<Cache> lender, Buffer lent) : cache(std::move(lender)), buffer(std::move(lent)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (const auto lender = cache.lock()) lender->give_back(std::move(buffer));
  }

  std::weak_ptr<Cache> cache;
  Buffer buffer;
};

DeviceMemory::DeviceMemory(Backend& backend, Stream& stream)
    : backend_(backend), stream_(stream), cache_(std::make_shared<Cache>()) {}

void* DeviceMemory::arena(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) return arena_.get();
  const size_t needed = std::max(bytes, kArenaAlignment);
  size_t size = std::max(needed, arena_bytes_ + arena_bytes_ / 2);
  free_arena();
  try {
    arena_ = allocate(size);
  } catch (const std::exception&) {
    if (size == needed) throw;
    size = needed;
    arena_ = allocate(size);
  }
  arena_bytes_ = size;
  return arena_.get();
}

Memory DeviceMemory::take(size_t bytes) {
  const size_t size = size_class(bytes);
  std::optional<Buffer> buffer = cache_->take(stream_identity_, size);
  if (!buffer) {
    cache_->trim(/*everything=*/false);
    try {
      buffer = Buffer{.stream = stream_identity_, .bytes = size, .memory = allocate(size)};
    } catch (const std::exception&) {
      free_arena();  // It may have grown for this run, and would crowd out smaller ones.
      throw;
    }
    cache_->add_lent(size);
  }
  void* data = buffer->memory.get();
  return {data, std::make_shared<Lease>(cache_, std::move(*buffer))};
}

void DeviceMemory::begin_run() {
  stream_identity_ = stream_.identity();
  cache_->begin_run();
  cache_->trim(/*everything=*/false);
}

void DeviceMemory::free_arena() {
  arena_.reset();
  arena_bytes_ = 0;
}

std::shared_ptr<void> DeviceMemory::allocate(size_t bytes) {
  std::shared_ptr<void> memory;
  try {
    memory = backend_.allocate(bytes);
  } catch (const std::exception&) {
    cache_->trim(/*everything=*/true);
    memory = backend_.allocate(bytes);
  }
  stream_.keep_for_replays(memory);
  peak_bytes_ = std::max(peak_bytes_, arena_bytes_ + cache_->held_bytes() + bytes);
  return memory;
}

}  // namespace camshaft
