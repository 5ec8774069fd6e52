#include "backends/cuda/arranger.h"

#include <algorithm>

namespace camshaft::cuda {
namespace {

/// The driver adds this to each block's.
constexpr unsigned kReservedSharedBytes = 1024;
constexpr unsigned kSharedGrainBytes = 128;
/// A kernel with less stages no tiles, and its blocks are short or many.
constexpr unsigned kLeastTileBytes = 16 << 10;

/// The most that each of two blocks on one multiprocessor can have.
unsigned half_of_shared_bytes(const Target& target) {
  return target.features().overlaps_launches ? (target.max_shared_bytes - kReservedSharedBytes) / 2 : 0;
}

size_t blocks_of(const LaunchShape& shape) { return size_t{shape.blocks_x} * shape.blocks_y; }

}  // namespace

Arranger::Arranger(const Target& target)
    : multiprocessors_(target.multiprocessors), half_of_shared_bytes_(half_of_shared_bytes(target)) {}

void Arranger::arrange(LaunchShape& shape) {
  const size_t blocks = blocks_of(shape);
  if (4 * blocks >= 3 * multiprocessors_) went_back_ = shape.can_go_back && !went_back_;
  if (half_of_shared_bytes_ == 0 || shape.shared_bytes < kLeastTileBytes) return;

  const bool can_double_up = shape.shared_bytes <= half_of_shared_bytes_ && blocks <= multiprocessors_;
  const bool fits_beside_padded = shape.shared_bytes + kSharedGrainBytes <= half_of_shared_bytes_;
  const bool must_wait_anyway = left_no_room_ || (was_padded_ && !fits_beside_padded);
  was_padded_ = can_double_up && (must_wait_anyway || (!was_padded_ && 2 * blocks > multiprocessors_));
  left_no_room_ = shape.shared_bytes > half_of_shared_bytes_ ||
                  (2 * blocks > 3 * multiprocessors_ && 3 * shape.shared_bytes > 2 * half_of_shared_bytes_);
  if (was_padded_) shape.shared_bytes = half_of_shared_bytes_ + kSharedGrainBytes;
}

void Arranger::note_library_call() { went_back_ = left_no_room_ = was_padded_ = false; }

unsigned most_shared_bytes(unsigned shared_bytes, const Target& target) {
  const unsigned half = half_of_shared_bytes(target);
  return half == 0 || shared_bytes < kLeastTileBytes ? shared_bytes : std::max(shared_bytes, half + kSharedGrainBytes);
}

bool needs_large_cache(const LaunchShape& shape, const Target& target) {
  constexpr size_t kFewThreads = 640;  // On each multiprocessor.
  return shape.shared_bytes < kLeastTileBytes &&
         blocks_of(shape) * shape.threads > kFewThreads * target.multiprocessors;
}

}  // namespace camshaft::cuda
