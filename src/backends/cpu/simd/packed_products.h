// The register-level kernels of products of floats with weights of 2, 4 or 8 bits, which are unpacked in registers.
#pragma once

#include <cstdint>

namespace camshaft::cpu {

/// A panel is one record for each block of the depth. A record is `words` rows of `width` 32-bit words, which hold
/// consecutive signed codes of their column, low bits first. Then come `width` float scales, and perhaps `width` int8
/// zero points.
struct PackedPanel {
  const void* records = nullptr;
  int64_t bits = 4;
  int64_t blocks = 0;
  int64_t words = 0;
  bool has_zero_points = false;
  bool is_float8 = false;
  /// A whole number of vectors.
  int64_t width = 0;

  int64_t codes_per_word() const { return 32 / bits; }
  /// With the padding of its last word.
  int64_t block_depth() const { return words * codes_per_word(); }
  int64_t record_bytes() const { return width * (4 * words + 4 + (has_zero_points ? 1 : 0)); }
};

/// Rows of `a` that are laid out as the panel's blocks are, with zeros against the padding.
struct PackedRows {
  const float* a = nullptr;
  /// For each row, the sum of each block.
  const float* block_sums = nullptr;
  int64_t rows = 0;
  float* c = nullptr;
  int64_t c_pitch = 0;
};

struct PackedKernels {
  /// c = a b. Each few rows unpack the weights anew.
  void (*multiply)(const PackedPanel& panel, const PackedRows& rows);
  /// Writes the weights of `count` words of each column, from word `first` on, as a panel of floats.
  void (*unpack)(const PackedPanel& panel, int64_t first, int64_t count, float* floats);
};

const PackedKernels& packed_kernels();

}  // namespace camshaft::cpu
