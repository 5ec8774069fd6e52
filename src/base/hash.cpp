#include "base/hash.h"

#include <xxhash.h>

#include "base/text.h"

namespace camshaft {

uint64_t hash_bytes(const void* data, size_t size) { return XXH3_64bits(data, size); }

std::string fingerprint(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace camshaft
