// The bulk data of an engine file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace camshaft {

inline constexpr size_t kBlobAlignment = 64;
constexpr size_t align_for_blob(size_t offset) {
  return (offset + kBlobAlignment - 1) / kBlobAlignment * kBlobAlignment;
}

/// For each blob, the checksum of each of its chunks, computed on all processors.
std::vector<std::vector<uint64_t>> checksums_of(std::span<const std::string_view> blobs);

/// Lays out blobs, each distinct one once. It does not copy them.
class BlobWriter {
 public:
  /// The blob's position in blobs().
  uint32_t add(std::string_view bytes);

  const std::vector<std::string_view>& blobs() const { return blobs_; }
  size_t offset_of(size_t blob) const { return offsets_[blob]; }
  size_t size_bytes() const { return size_bytes_; }
  void write_to(const std::function<void(std::string_view)>& write) const;

 private:
  struct Hash {
    size_t operator()(std::string_view bytes) const;
  };

  std::vector<std::string_view> blobs_;
  std::vector<size_t> offsets_;
  std::unordered_map<std::string_view, uint32_t, Hash> positions_;
  size_t size_bytes_ = 0;
};

}  // namespace camshaft
