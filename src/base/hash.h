#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace camshaft {

/// XXH3: the same on every machine and in every release.
uint64_t hash_bytes(const void* data, size_t size);
/// 32 hexadecimal digits of XXH3-128, fit to stand for the bytes in a cache key.
std::string fingerprint(std::string_view bytes);

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  seed = (seed ^ value) * 0x9e3779b97f4a7c15ULL + 0x7f4a7c15U;
  return seed ^ seed >> 29;
}

}  // namespace camshaft
