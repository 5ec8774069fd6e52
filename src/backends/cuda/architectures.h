// What each GPU architecture can do. Nothing else in the back end compares architectures' numbers.
#pragma once

#include <span>

namespace camshaft::cuda {

inline constexpr int kOldestCuda = 12;
inline constexpr int kNewestCuda = 13;

struct Architecture {
  /// Dense FLOPs of one multiprocessor in one cycle. Some consumer cards' tensor cores reach only half of theirs.
  struct Rates {
    int float32 = 0;
    int tf32 = 0;
    int half = 0;
  };

  int number = 0;  ///< The compute capability, such as 86.
  /// The last major version of CUDA that compiles for it.
  int newest_cuda = kNewestCuda;
  int max_shared_kib = 0;  ///< For one block.
  /// Of a common card, which stands for the others when none is present.
  int typical_multiprocessors = 0;
  Rates flops;
  /// mma.sync of bytes, and ldmatrix.
  bool has_byte_mma = false;
  /// mma.sync of 16x8x16 in both half types, and cp.async.
  bool has_async_mma = false;
  /// mma.sync of float8, and conversions to it.
  bool has_float8_mma = false;
  /// Programmatic dependent launch: a kernel may start while the one before it ends.
  bool overlaps_launches = false;
  /// wgmma, which needs NVRTC's "a" target and which no other architecture inherits.
  bool has_warpgroup_mma = false;
};

/// Oldest first.
std::span<const Architecture> known_architectures();
bool is_known_architecture(int number);
/// An unknown architecture is taken for the last known one before it, less what cannot be inherited.
Architecture architecture_of(int number);

}  // namespace camshaft::cuda
