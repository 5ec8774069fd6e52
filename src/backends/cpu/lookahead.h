#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "backends/cpu/threads.h"

namespace camshaft::cpu {

/// Memory that a kernel is about to need, for a product to fetch into the cache a little at a time while it computes.
/// An epilogue does too little arithmetic to hide its own cache misses, and a burst of prefetches stalls as they do.
class Lookahead {
 public:
  /// The addresses are only hints, and need not be valid.
  void add(const void* first, int64_t row_bytes, int64_t pitch_bytes = 0, int64_t rows = 1) {
    if (count_ == regions_.size() || row_bytes <= 0) return;
    if (pitch_bytes == row_bytes) row_bytes *= std::exchange(rows, 1);
    regions_[count_++] = {reinterpret_cast<uintptr_t>(first), divide_up(row_bytes, kLineBytes), pitch_bytes, rows};
    lines_ += divide_up(row_bytes, kLineBytes) * rows;
  }

  /// Has this many calls of take() give out everything.
  void spread_over(int64_t steps) { lines_per_step_ = divide_up(lines_, steps); }

  /// Writes the addresses of the next cache lines, at most `limit` of them, and returns their number.
  int64_t take(uintptr_t* addresses, int64_t limit) {
    const int64_t wanted = std::min(limit, lines_per_step_);
    int64_t taken = 0;
    while (taken < wanted && current_ < count_) {
      Region& region = regions_[current_];
      const int64_t lines = std::min(wanted - taken, region.row_lines - line_);
      uintptr_t address = region.row + line_ * kLineBytes;
      for (const int64_t end = taken + lines; taken < end; address += kLineBytes) addresses[taken++] = address;
      line_ += lines;
      if (line_ < region.row_lines) break;
      line_ = 0;
      region.row += region.pitch_bytes;
      if (--region.rows == 0) ++current_;
    }
    return taken;
  }

 private:
  static constexpr int64_t kLineBytes = 64;
  struct Region {
    uintptr_t row;
    int64_t row_lines;
    int64_t pitch_bytes;
    int64_t rows;
  };

  std::array<Region, 8> regions_;
  size_t count_ = 0;
  size_t current_ = 0;
  int64_t line_ = 0;
  int64_t lines_ = 0;
  int64_t lines_per_step_ = 0;
};

}  // namespace camshaft::cpu
