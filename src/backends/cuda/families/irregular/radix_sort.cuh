// A stable sort of long lines, a byte of the key at a time from the lowest. Each pass counts every tile's digits, sums
// the counts along the line, and moves the entries between the halves of the workspace.
#pragma once

#include "sort.cuh"

/// Config has Key, kDescending and kTile, and blocks have a thread for each digit.
template <class Config, class T, class Read>
class RadixSorter : LineSorter<Config, T, Read> {
  using Base = LineSorter<Config, T, Read>;

 public:
  using Base::Base;

  /// A block for each tile.
  INLINE void count_digits(int pass) const {
    __shared__ int counts[kDigits];
    counts[threadIdx.x] = 0;
    begin_kernel();
    __syncthreads();
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      if (position_of(item) < this->lines_.length) atomicAdd(&counts[digit_of(load(item, pass), pass)], 1);
    }
    __syncthreads();
    counts_of(line(), threadIdx.x)[tile()] = counts[threadIdx.x];
  }

  /// A block for each line and digit. It leaves the entries before each tile's, and after them the total.
  INLINE void sum_counts() const {
    Index* const counts = counts_of(blockIdx.x / kDigits, blockIdx.x % kDigits);
    begin_kernel();
    Index total = 0;
    for (Index first = 0; first < tiles(); first += kDigits) {
      const Index own = first + threadIdx.x;
      const Index before = sum_before(own < tiles() ? counts[own] : 0, total);
      if (own < tiles()) counts[own] = before;
    }
    if (threadIdx.x == 0) counts[tiles()] = total;
  }

  /// A block for each tile.
  INLINE void move_entries(int pass) const {
    __shared__ int warp_starts[kWarps][kDigits];
    __shared__ Index shifts[kDigits];
    __shared__ Entry sorted[Config::kTile];
    int* const own_starts = warp_starts[threadIdx.x / kWarpSize];
    for (auto& starts : warp_starts) starts[threadIdx.x] = 0;
    begin_kernel();
    __syncthreads();
    // Fillers have the last digit, and stay behind all real entries.
    LANES(Entry, kItems, entries) = position_of(lane) < this->lines_.length ? load(lane, pass) : Entry{~Key(0)};
    LANES(int, kItems, ranks) = rank_in_warp(digit_of(entries[lane], pass), own_starts);
    __syncthreads();

    Index count = 0, in_tile = 0, in_line = 0;
    for (const auto& starts : warp_starts) count += starts[threadIdx.x];
    const Index* const counts = counts_of(line(), threadIdx.x);
    int start = sum_before(count, in_tile);
    shifts[threadIdx.x] = sum_before(counts[tiles()], in_line) + counts[tile()] - start;
    for (auto& starts : warp_starts) {
      const int of_warp = starts[threadIdx.x];
      starts[threadIdx.x] = start;
      start += of_warp;
    }
    __syncthreads();
#pragma unroll
    for (int item = 0; item < kItems; ++item)
      sorted[own_starts[digit_of(entries[item], pass)] + ranks[item]] = entries[item];
    __syncthreads();

#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const int slot = item * kDigits + threadIdx.x;
      if (slot >= this->lines_.length - tile() * Config::kTile) break;
      const Index rank = slot + shifts[digit_of(sorted[slot], pass)];
      if (pass + 1 == sizeof(Key)) {
        this->put(sorted[slot], line(), 0, rank, this->lines_.length, nullptr);
      } else {
        half(pass)[line() * this->lines_.length + rank] = sorted[slot];
      }
    }
  }

 private:
  using typename Base::Entry;
  using typename Base::Key;
  static constexpr int kDigits = 256;
  static constexpr int kWarps = kDigits / kWarpSize;
  static constexpr int kItems = Config::kTile / kDigits;

  INLINE Index tiles() const { return quotient(this->lines_.length - 1, Config::kTile) + 1; }
  INLINE Index line() const { return quotient(Index(blockIdx.x), tiles()); }
  INLINE Index tile() const { return modulo(Index(blockIdx.x), tiles()); }
  /// A warp's items are consecutive.
  INLINE Index position_of(int item) const {
    return tile() * Config::kTile + (threadIdx.x / kWarpSize * kItems + item) * kWarpSize + threadIdx.x % kWarpSize;
  }

  /// The counts lie behind the two halves.
  INLINE Entry* half(int pass) const { return this->runs_ + pass % 2 * this->lines_.count * this->lines_.length; }
  INLINE Index* counts_of(Index line, int digit) const {
    return reinterpret_cast<Index*>(half(1) + this->lines_.count * this->lines_.length) +
           (line * kDigits + digit) * (tiles() + 1);
  }

  static INLINE int digit_of(const Entry& entry, int pass) { return int(entry.key >> 8 * pass) & (kDigits - 1); }
  INLINE Entry load(int item, int pass) const {
    return pass == 0 ? this->entry_at(line(), position_of(item))
                     : half(pass - 1)[line() * this->lines_.length + position_of(item)];
  }

  /// How many with this digit the warp has seen before the thread's.
  static INLINE int rank_in_warp(int digit, int* seen) {
    unsigned alike = kAllLanes;
#pragma unroll
    for (int bit = 1; bit < kDigits; bit *= 2)
      alike &= __ballot_sync(kAllLanes, digit & bit) ^ (digit & bit ? 0 : kAllLanes);
    const int earlier = seen[digit], before = __popc(alike & ((1u << threadIdx.x % kWarpSize) - 1));
    __syncwarp();
    if (before == 0) seen[digit] = earlier + __popc(alike);
    __syncwarp();
    return earlier + before;
  }

  /// `total` plus the earlier threads' numbers. It then adds all the block's to `total`.
  static INLINE Index sum_before(Index own, Index& total) {
    __shared__ Index of_warps[kWarps];
    Index sum = own;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Index other = __shfl_up_sync(kAllLanes, sum, distance);
      if (threadIdx.x % kWarpSize >= distance) sum += other;
    }
    __syncthreads();
    if (threadIdx.x % kWarpSize == kWarpSize - 1) of_warps[threadIdx.x / kWarpSize] = sum;
    __syncthreads();
    sum += total - own;
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp < threadIdx.x / kWarpSize) sum += of_warps[warp];
      total += of_warps[warp];
    }
    return sum;
  }
};

template <class Config, class T, class Read>
INLINE auto radix_sorter(Lines lines, Index kept, T* values, int64_t* positions, void* workspace, Read read) {
  return RadixSorter<Config, T, Read>(lines, kept, values, positions, workspace, read);
}
