#include "engine/blobs.h"

#include <string>

#include "base/files.h"
#include "base/hash.h"
#include "base/parallel.h"

namespace camshaft {
namespace {

constexpr size_t kChunkBytes = size_t{4} << 20;
constexpr size_t kBytesWorthReleasing = size_t{64} << 10;

}  // namespace

std::vector<std::vector<uint64_t>> checksums_of(std::span<const std::string_view> blobs) {
  struct Chunk {
    std::string_view bytes;
    uint64_t* checksum;
  };
  std::vector<std::vector<uint64_t>> checksums(blobs.size());
  std::vector<Chunk> chunks;
  size_t total_bytes = 0;
  for (size_t blob = 0; blob < blobs.size(); ++blob) {
    checksums[blob].resize((blobs[blob].size() + kChunkBytes - 1) / kChunkBytes);
    for (size_t i = 0; i < checksums[blob].size(); ++i) {
      chunks.push_back({blobs[blob].substr(i * kChunkBytes, kChunkBytes), &checksums[blob][i]});
    }
    total_bytes += blobs[blob].size();
  }
  const auto grain = static_cast<int64_t>(chunks.size() / (total_bytes / kChunkBytes + 1) + 1);
  parallel_for(std::ssize(chunks), grain, [&](int64_t begin, int64_t end) {
    for (const Chunk& chunk : std::span(chunks).subspan(begin, end - begin)) {
      *chunk.checksum = hash_bytes(chunk.bytes.data(), chunk.bytes.size());
      // Most of a table of embeddings is never read again.
      if (chunk.bytes.size() >= kBytesWorthReleasing) release_mapped_pages(chunk.bytes);
    }
  });
  return checksums;
}

size_t BlobWriter::Hash::operator()(std::string_view bytes) const { return hash_bytes(bytes.data(), bytes.size()); }

uint32_t BlobWriter::add(std::string_view bytes) {
  const auto [entry, is_new] = positions_.try_emplace(bytes, static_cast<uint32_t>(blobs_.size()));
  if (is_new) {
    blobs_.push_back(bytes);
    offsets_.push_back(size_bytes_);
    size_bytes_ = align_for_blob(size_bytes_ + bytes.size());
  }
  return entry->second;
}

void BlobWriter::write_to(const std::function<void(std::string_view)>& write) const {
  for (const std::string_view blob : blobs_) {
    write(blob);
    write(std::string(align_for_blob(blob.size()) - blob.size(), '\0'));
  }
}

}  // namespace camshaft
