#include "backends/cpu/memory.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>

#include "base/files.h"
#include "base/host_memory.h"

namespace camshaft::cpu {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kHugePageBytes = size_t{2} << 20;

[[noreturn]] void fail_to_allocate(size_t bytes) {
  throw Error(fmt::format("could not allocate {} bytes of host memory", bytes), "use a smaller batch or input size");
}

/// Mapped directly, so that releasing it returns the memory to the system.
std::shared_ptr<void> allocate_huge(size_t bytes) {
  size_t space = bytes + kHugePageBytes;
  if (bytes > host_memory_bytes()) fail_to_allocate(bytes);
  const size_t mapped = space;
  void* const base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) fail_to_allocate(bytes);
  void* data = base;
  std::align(kHugePageBytes, bytes, data, space);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
#endif
  return {data, [base, mapped](void*) { munmap(base, mapped); }};
}

}  // namespace

std::shared_ptr<void> allocate_memory(size_t bytes) {
  if (bytes >= kHugePageBytes) return allocate_huge(bytes);
  void* const data = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  if (data == nullptr) fail_to_allocate(bytes);
  return {data, std::free};
}

std::shared_ptr<const void> PackedWeights::find_or_pack(const Tensor& constant, const std::string& layout, size_t bytes,
                                                        const std::function<void(void*)>& pack) {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<const void>& entry = packed_[{constant.data(), layout}];
  if (std::shared_ptr<const void> found = entry.lock()) return found;

  // The source is held too, so that no other constant can take its address while the entry lives.
  const auto held = std::make_shared<std::pair<std::shared_ptr<void>, Tensor>>(allocate_memory(bytes), constant);
  pack(held->first.get());
  release_mapped_pages({static_cast<const char*>(constant.data()), constant.size_bytes()});
  std::shared_ptr<const void> packed(held, held->first.get());
  entry = packed;
  return packed;
}

}  // namespace camshaft::cpu
