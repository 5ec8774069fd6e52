#pragma once

#include <camshaft/tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace camshaft::cpu {

/// Aligned to 256 bytes, and on huge pages where it is large enough and the system allows.
std::shared_ptr<void> allocate_memory(size_t bytes);

inline void* advance(void* data, int64_t bytes) { return static_cast<std::byte*>(data) + bytes; }
inline const void* advance(const void* data, int64_t bytes) { return static_cast<const std::byte*>(data) + bytes; }

/// Calls `body(T{})` with the unsigned integer of this size, which can move any element of that size.
template <class Body>
decltype(auto) visit_bytes(size_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

/// Constants rearranged for the kernels that read them. Each form of each constant exists once, for as long as any
/// kernel holds it. Thread-safe.
class PackedWeights {
 public:
  /// `constant` in the form that `layout` names. If there is none yet, `pack` fills `bytes` of new memory.
  std::shared_ptr<const void> find_or_pack(const Tensor& constant, const std::string& layout, size_t bytes,
                                           const std::function<void(void*)>& pack);

 private:
  std::mutex mutex_;
  std::map<std::pair<const void*, std::string>, std::weak_ptr<const void>> packed_;
};

}  // namespace camshaft::cpu
