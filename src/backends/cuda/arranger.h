// Fits each launch to those before it. Nothing here changes a result.
#pragma once

#include "backends/cuda/target.h"

namespace camshaft::cuda {

struct LaunchShape {
  unsigned blocks_x = 1;
  unsigned blocks_y = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  bool is_cooperative = false;  ///< Its blocks wait for each other, so they start all at once.
  bool can_go_back = false;     ///< It takes its work in the direction that its Sweep gives.
};

/// Large kernels go through their tensors forwards and backwards in turn, so that each begins with what the last one
/// left in the L2 cache.
///
/// A kernel that starts while another runs gets whichever multiprocessors have room first. Two of its blocks may then
/// share one, and take twice as long, while others stay empty. Asking for just over half of the shared memory prevents
/// that, but two such kernels cannot overlap, so only every other one does.
class Arranger {
 public:
  explicit Arranger(const Target& target);

  bool next_goes_back() const { return !went_back_; }
  void arrange(LaunchShape& shape);
  void note_library_call();

 private:
  size_t multiprocessors_ = 0;
  unsigned half_of_shared_bytes_ = 0;  ///< Zero if launches do not overlap.
  bool went_back_ = false;
  // Of the last kernel that staged tiles.
  bool left_no_room_ = false;
  bool was_padded_ = false;
};

/// The most that Arranger may make of a kernel's dynamic shared memory.
unsigned most_shared_bytes(unsigned shared_bytes, const Target& target);

/// Whether the kernel gains more from a large L1 cache than from overlapping its neighbours. A multiprocessor must be
/// empty to move the boundary between that cache and its shared memory.
bool needs_large_cache(const LaunchShape& shape, const Target& target);

}  // namespace camshaft::cuda
