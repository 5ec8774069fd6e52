// The ways to cut a product into blocks and warps for mma.sync, and their ranking.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/families/family.h"

namespace camshaft::cuda::mma {

inline constexpr int kChunkBytes = 16;

/// mma_product.cuh explains the fields.
struct Tiling {
  int rows = 0;
  int columns = 0;
  int warp_rows = 0;
  int warp_columns = 0;
  int step_bytes = 0;
  int slices = 1;
  int splits = 1;
  int stages = 2;

  int threads() const { return rows / warp_rows * (columns / warp_columns) * slices * 32; }
  int shared_bytes() const;
  std::string name() const;
};

inline bool splits_floats(const Product& product) { return product.a.dtype == DType::kFloat32 && !product.allows_tf32; }
/// The whole depth of a row of B.
int64_t chunks_of(const Product& product);
/// The rows that tiles are laid over.
inline Dim tiled_rows(const Product& product) { return product.rows() / product.images().value_or(1); }

/// Fastest first by estimate.
std::vector<Tiling> tilings_for(const Product& product, const Target& target);

}  // namespace camshaft::cuda::mma
