#pragma once

#include <array>
#include <memory>

#include "backends/cuda/gpu.h"

namespace camshaft::cuda {

/// Whether all of these host bytes are in one pinned or managed allocation, which the GPU can copy by itself.
bool is_pinned(const void* host, size_t bytes);

/// Copies pageable memory through a ring of pinned blocks, so that the processors fill or empty one block while the GPU
/// copies another. One thread uses it at a time, with the GPU's context current.
class Staging {
 public:
  /// For a smaller upload, the driver's own staging is as quick.
  static constexpr size_t kLeastBytes = size_t{256} << 10;

  explicit Staging(const Gpu& gpu) : gpu_(gpu) {}

  /// Returns once `host` has been read.
  void upload(CUdeviceptr device, const std::byte* host, size_t bytes, CUstream stream);
  /// Returns once `host` has been filled.
  void download(std::byte* host, CUdeviceptr device, size_t bytes, CUstream stream);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
    Owned<CUevent> copied;  ///< Follows the GPU's last use of the memory.
  };

  /// The block for the `turn`th piece, idle and of at least `bytes`.
  Block& claim(size_t turn, size_t bytes);

  const Gpu& gpu_;
  std::array<Block, 4> blocks_;
  size_t next_upload_ = 0;
};

}  // namespace camshaft::cuda
