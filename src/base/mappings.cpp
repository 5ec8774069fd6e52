#include "base/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace camshaft {

Mappings& Mappings::all() {
  static auto* const mappings = new Mappings;  // Never destroyed, since a mapping may outlive the statics.
  return *mappings;
}

void Mappings::add(void* start, size_t size) {
  const std::scoped_lock lock(mutex_);
  sizes_[static_cast<char*>(start)] = size;
}

void Mappings::unmap(void* start) {
  const std::scoped_lock lock(mutex_);
  munmap(start, sizes_.extract(static_cast<char*>(start)).mapped());
}

bool Mappings::holds(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  return holds_while_locked(bytes);
}

void Mappings::release(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  if (!holds_while_locked(bytes)) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(bytes.data()) - into_page, bytes.size() + into_page, MADV_DONTNEED);
}

bool Mappings::holds_while_locked(std::string_view bytes) const {
  const auto after = sizes_.upper_bound(bytes.data());
  if (after == sizes_.begin()) return false;
  const auto [start, size] = *std::prev(after);
  return reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(start) + bytes.size() <= size;
}

}  // namespace camshaft
