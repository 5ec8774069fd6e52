#include "backends/cuda/staging.h"

#include <algorithm>
#include <bit>

#include "base/parallel_copy.h"
#include "base/rounding.h"

namespace camshaft::cuda {
namespace {

constexpr std::string_view kUploading = "copy to the GPU";
constexpr std::string_view kDownloading = "copy from the GPU";
constexpr size_t kMostBlockBytes = size_t{4} << 20;

/// Nothing overlaps the first piece's filling or the last one's transfer, so even a short copy has a few.
size_t piece_bytes_for(size_t bytes) {
  return std::clamp(std::bit_ceil(bytes / 4), Staging::kLeastBytes, kMostBlockBytes);
}

}  // namespace

bool is_pinned(const void* host, size_t bytes) {
  CUdeviceptr start = 0;
  size_t size = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&start, &size};
  return driver().cuPointerGetAttributes(std::size(names), names, values, address_of(host)) == CUDA_SUCCESS &&
         address_of(host) + bytes <= start + size;
}

Staging::Block& Staging::claim(size_t turn, size_t bytes) {
  Block& block = blocks_[turn % blocks_.size()];
  if (!block.copied) block.copied = gpu_.make_event(false);
  expect(driver().cuEventSynchronize(block.copied.get()), "run the GPU's work");
  if (block.bytes < bytes) {
    block.memory = gpu_.allocate_pinned(bytes);
    block.bytes = bytes;
  }
  return block;
}

void Staging::upload(CUdeviceptr device, const std::byte* host, size_t bytes, CUstream stream) {
  const size_t piece_bytes = piece_bytes_for(bytes);
  for (size_t done = 0; done < bytes; done += piece_bytes) {
    const size_t count = std::min(piece_bytes, bytes - done);
    const Block& block = claim(next_upload_++, piece_bytes);
    parallel_copy(block.memory.get(), host + done, count);
    expect(driver().cuMemcpyHtoDAsync(device + done, block.memory.get(), count, stream), kUploading);
    expect(driver().cuEventRecord(block.copied.get(), stream), kUploading);
  }
}

void Staging::download(std::byte* host, CUdeviceptr device, size_t bytes, CUstream stream) {
  const size_t piece_bytes = piece_bytes_for(bytes);
  const size_t pieces = divide_up(bytes, piece_bytes);
  const auto bytes_of = [&](size_t piece) { return std::min(piece_bytes, bytes - piece * piece_bytes); };
  for (size_t piece = 0, asked = 0; piece < pieces; ++piece) {
    for (; asked < std::min(pieces, piece + blocks_.size()); ++asked) {
      const Block& block = claim(asked, piece_bytes);
      expect(driver().cuMemcpyDtoHAsync(block.memory.get(), device + asked * piece_bytes, bytes_of(asked), stream),
             kDownloading);
      expect(driver().cuEventRecord(block.copied.get(), stream), kDownloading);
    }
    parallel_copy(host + piece * piece_bytes, claim(piece, piece_bytes).memory.get(), bytes_of(piece));
  }
}

}  // namespace camshaft::cuda
