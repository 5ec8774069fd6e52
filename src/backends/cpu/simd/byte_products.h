// The register-level kernels of products of bytes. Their panels have the columns that ProductKernels' have.
#pragma once

#include <cstdint>

#include "backends/cpu/lookahead.h"

namespace camshaft::cpu {

/// The bytes that one 32-bit lane multiplies and adds at a time.
inline constexpr int64_t kQuad = 4;
/// Two weights with a larger sum, each times 255, may overflow the 16 bits in which vpmaddubsw adds them.
inline constexpr int kLargestPairSum = 128;
/// Two levels with no larger a sum cannot overflow them, whatever the weights. After a ReLU, nearly all are so small.
inline constexpr int kLargestLevelSum = 256;

/// Marks are read this many at a time, so as many bytes must follow the last.
inline constexpr int64_t kMarksAtOnce = 8;

/// A byte for each step of a product, which is 1 if a pair of its factors is large enough to saturate, and otherwise 0.
struct SaturationMarks {
  const uint8_t* steps = nullptr;
  bool are_most = true;
};

/// c = (a - zero_point) b, exactly, where b is one panel. The rows of `a` are laid out as a PanelProduct's are.
struct BytePanelProduct {
  const uint8_t* const* a = nullptr;
  int64_t rows = 0;
  int64_t segments = 1;
  /// At least a quad. If it is no multiple, the last quad overlaps the one before, and its weights there are zero.
  int64_t segment_depth = 0;
  int32_t zero_point = 0;
  /// For each quad of each segment, `width` quads of weights, a whole number of vectors.
  const int8_t* b = nullptr;
  int64_t width = 0;
  /// By kLargestPairSum.
  SaturationMarks large_weights;
  /// From mark_levels(), where there is one.
  SaturationMarks large_levels;
  const int32_t* column_sums = nullptr;
  /// Optional, and then c loses row_sums[r] * b_zero_points[j].
  const int32_t* b_zero_points = nullptr;
  const int32_t* row_sums = nullptr;
  int32_t* c = nullptr;
  int64_t c_pitch = 0;
  Lookahead* lookahead = nullptr;
};

struct ByteKernels {
  /// The instructions in use, for people.
  const char* name;
  int64_t tile_rows;
  void (*multiply)(const BytePanelProduct& product);
  /// The sum of each row of a - zero_point.
  void (*sum_rows)(const BytePanelProduct& product, int32_t* sums);
  /// Marks the steps of each tile of `a` by kLargestLevelSum, in a byte for each row and step. Null if no instruction
  /// saturates.
  SaturationMarks (*mark_levels)(const BytePanelProduct& product, uint8_t* marks) = nullptr;
};

const ByteKernels& byte_kernels();

}  // namespace camshaft::cpu
