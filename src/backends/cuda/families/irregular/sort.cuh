// A stable sort that keeps the first few of each line. Tiles are sorted in shared memory into runs, and runs are then
// merged several at a time. No run holds more than is kept in the end, so a top-k does little beyond the first pass.
// Where few entries are kept, or most are masked, select_tiles() finds them and sorts only those.
#pragma once

#include "lines.cuh"
#include "scalar_functions.cuh"

/// An unsigned number that orders as `value` does, with NaN largest and both zeros equal.
template <class Key, class T>
INLINE Key sort_key(T value) {
  constexpr Key kSignBit = Key(1) << (8 * sizeof(Key) - 1);
  if constexpr (kIsReal<T>) {
    if (value != value) return ~Key(0);
    if (value == 0) return kSignBit;
    const Key bits = bit_cast<Key>(value);
    return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  } else if constexpr (kIsSigned<T>) {
    return Key(value) ^ kSignBit;
  } else {
    return Key(value);
  }
}

/// Positions break ties, so no two entries of a line are equal, and any way of ordering them is stable.
template <class Key>
struct alignas(2 * (sizeof(Key) > sizeof(Index) ? sizeof(Key) : sizeof(Index))) SortEntry {
  Key key;
  Index position;

  INLINE bool operator<(const SortEntry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Config has Key, kDescending, kTile and kFanIn. `read(position)` gives a pack of one element.
template <class Config, class T, class Read>
class LineSorter {
 public:
  /// `workspace` has room for twice the entries that sort_tiles() leaves.
  INLINE LineSorter(Lines lines, Index kept, T* values, int64_t* positions, void* workspace, Read read)
      : lines_(lines),
        kept_(kept),
        values_(values),
        positions_(positions),
        runs_(static_cast<Entry*>(workspace)),
        read_(read) {}

  /// `span` is the least power of two that holds a line, or else kTile. A block of kTile / 2 threads sorts kTile / span
  /// pieces of that many slots.
  INLINE void sort_tiles(Index span) const {
    __shared__ Entry slots[kTile];
    begin_kernel();
    for (int slot = threadIdx.x; slot < kTile; slot += kTile / 2) {
      const Place place = place_of(slot, span);
      // Fillers sort last, even behind the largest key.
      slots[slot] =
          place.is_filled ? entry_at(place.line, place.run * span + place.rank) : Entry{~Key(0), lines_.length};
    }
    sort_pieces(slots, kTile, int(span));
    for (int slot = threadIdx.x; slot < kTile; slot += kTile / 2) {
      const Place place = place_of(slot, span);
      if (place.is_filled) put(slots[slot], place.line, place.run, place.rank, span, runs_);
    }
  }

  /// A block of kTile / kItems threads holds one tile's keys in registers, and emits its entries in sorted batches.
  /// Those with the last key that a mask gives need no sorting.
  INLINE void select_tiles() const {
    __shared__ Entry slots[kBatch];
    __shared__ int filled;
    const Index runs_of_line = quotient(lines_.length - 1, kTile) + 1;
    const Index line = quotient(Index(blockIdx.x), runs_of_line), run = modulo(Index(blockIdx.x), runs_of_line);
    const int count = int(lesser(Index(kTile), lines_.length - run * kTile));
    const int wanted = int(lesser(Index(count), kept_));
    begin_kernel();
    Key keys[kItems];
    unsigned left = 0, masked = 0;  // A bit for each item.
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      keys[item] = entry_at(line, run * kTile + min(place_of_item(item), count - 1)).key;
      if (place_of_item(item) < count) (keys[item] == masked_key() ? masked : left) |= 1u << item;
    }
    int rank = 0;
    for (int remaining = count_in_block(left); remaining > 0 && rank < wanted;) {
      const int least = min(wanted - rank, kBatch / 2);
      const unsigned chosen = smallest(keys, left, remaining, least, max(2 * least, kLeastBatch));
      if (threadIdx.x == 0) filled = 0;
      __syncthreads();
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        if (chosen >> item & 1) slots[atomicAdd(&filled, 1)] = {keys[item], run * kTile + place_of_item(item)};
      }
      __syncthreads();
      const int size = filled, span = 1 << (32 - __clz(size - 1));
      for (int slot = size + threadIdx.x; slot < span; slot += blockDim.x) slots[slot] = {~Key(0), lines_.length};
      sort_pieces(slots, span, span);
      for (int slot = threadIdx.x; slot < size; slot += blockDim.x)
        put(slots[slot], line, run, rank + slot, kTile, runs_);
      __syncthreads();
      left &= ~chosen;
      rank += size;
      remaining -= size;
    }
    if (rank >= wanted) return;
    rank += total_before_warp(__popc(masked));
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const unsigned lanes = __ballot_sync(kAllLanes, masked >> item & 1);
      const int own = rank + __popc(lanes & ((1u << threadIdx.x % kWarpSize) - 1));
      if (masked >> item & 1) put({masked_key(), run * kTile + place_of_item(item)}, line, run, own, kTile, runs_);
      rank += __popc(lanes);
    }
  }

  /// Merges runs that each stand for `span` elements. A thread takes one entry, and counts those that precede it.
  /// Passes alternate between the halves of the workspace.
  INLINE void merge_runs(Index span, bool reads_second_half) const {
    const Index line_entries = entries_of_line(span);
    const int64_t thread = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    begin_kernel();
    if (thread >= lines_.count * line_entries) return;

    Entry* const second_half = runs_ + lines_.count * entries_of_line(kTile);
    const Index line = quotient(Index(thread), line_entries);
    const Entry* const entries = (reads_second_half ? second_half : runs_) + line * line_entries;
    const Index own = Index(thread) - line * line_entries;
    const Entry entry = entries[own];

    const Index run_length = lesser(kept_, span);
    const Index run = quotient(own, run_length);
    const Index merged_run = quotient(run, kFanIn);
    const Index end_run = lesser((merged_run + 1) * kFanIn, quotient(line_entries - 1, run_length) + 1);
    Index rank = own - run * run_length;
    for (Index other = merged_run * kFanIn; other < end_run && rank < kept_; ++other) {
      const Index first = other * run_length;
      if (other != run) rank += count_below(entry, entries + first, lesser(run_length, line_entries - first));
    }
    put(entry, line, merged_run, rank, int64_t(span) * kFanIn, reads_second_half ? runs_ : second_half);
  }

 protected:
  using Key = typename Config::Key;
  using Entry = SortEntry<Key>;
  static constexpr int kTile = Config::kTile;
  static constexpr int kFanIn = Config::kFanIn;

  static constexpr int kItems = 16;
  static constexpr int kBatch = kTile <= 512 ? 512 : kTile <= 1024 ? 1024 : 2048;
  static constexpr int kLeastBatch = 64;

  /// A warp's items are consecutive.
  static INLINE int place_of_item(int item) {
    return (threadIdx.x / kWarpSize * kItems + item) * kWarpSize + threadIdx.x % kWarpSize;
  }

  /// No key comes after it.
  static INLINE Key masked_key() {
    using Number = decltype(widen(T{}));
    if constexpr (Config::kDescending && kIsReal<Number>) {
      return ~sort_key<Key>(Number(__uint_as_float(0xff800000)));
    } else {
      return ~Key(0);
    }
  }

  /// The sum of `own` over the threads of the first `warps` warps. All of the block must call it.
  static INLINE int total_of_warps(int own, int warps) {
    __shared__ int totals[kWarpSize];
    const int lane = threadIdx.x % kWarpSize;
    own = total_in_warp(own);
    __syncthreads();
    if (lane == 0) totals[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    return total_in_warp(lane < warps ? totals[lane] : 0);
  }

  static INLINE int total_in_warp(int own) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(kAllLanes, own);
#else
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) own += __shfl_xor_sync(kAllLanes, own, distance);
    return own;
#endif
  }

  static INLINE int total_before_warp(int own) { return total_of_warps(own, threadIdx.x / kWarpSize); }
  static INLINE int count_in_block(unsigned items) { return total_of_warps(__popc(items), kTile / kItems / kWarpSize); }

  /// From `least` to `most` of the smallest of the block's `count` items, or all if they are fewer. The undecided ones
  /// are split by each bit of their keys in turn, and then by each of their places.
  static INLINE unsigned smallest(const Key (&keys)[kItems], unsigned undecided, int count, int least, int most) {
    constexpr int kPlaceBits = 14;
    unsigned chosen = 0;
    int chosen_count = 0;
    for (int bit = 8 * sizeof(Key) + kPlaceBits - 1; chosen_count + count > most; --bit) {
      unsigned low = 0;
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        const bool is_high = (bit >= kPlaceBits ? keys[item] >> (bit - kPlaceBits) : place_of_item(item) >> bit) & 1;
        low |= unsigned(!is_high) << item;
      }
      low &= undecided;
      const int low_count = count_in_block(low);
      if (chosen_count + low_count >= least) {
        undecided = low;
        count = low_count;
      } else {
        chosen |= low;
        chosen_count += low_count;
        undecided &= ~low;
        count -= low_count;
      }
    }
    return chosen | undecided;
  }

  struct Place {
    Index line;
    Index run;
    Index rank;
    bool is_filled;
  };

  INLINE Place place_of(int slot, Index span) const {
    const Index runs_of_line = quotient(lines_.length - 1, span) + 1;
    const Index piece = Index(blockIdx.x) * quotient(kTile, span) + quotient(slot, span);
    const Index line = quotient(piece, runs_of_line);
    const Index run = piece - line * runs_of_line;
    const Index rank = slot & (span - 1);
    return {line, run, rank, line < lines_.count && rank < lines_.length - run * span};
  }

  INLINE auto element_at(Index line, Index position) const {
    return read_(lines_.start_of(line) + position * lines_.stride)[0];
  }

  INLINE Entry entry_at(Index line, Index position) const {
    const Key key = sort_key<Key>(element_at(line, position));
    return {Config::kDescending ? ~key : key, position};
  }

  /// A bitonic network, in the form whose comparisons all point the same way.
  static INLINE void sort_pieces(Entry* slots, int count, int span) {
    __syncthreads();
    for (int size = 2; size <= span; size *= 2) {
      for (int distance = size / 2; distance > 0; distance /= 2) {
        for (int pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
          const int low = 2 * pair - (pair & (distance - 1));
          const int high = distance == size / 2 ? low ^ (size - 1) : low + distance;
          const Entry first = slots[low];
          const Entry second = slots[high];
          if (second < first) {
            slots[low] = second;
            slots[high] = first;
          }
        }
        __syncthreads();
      }
    }
  }

  static INLINE Index count_below(const Entry& entry, const Entry* sorted, Index count) {
    Index below = 0;
    while (count > 0) {
      const Index half = count >> 1;
      const bool is_beyond = sorted[below + half] < entry;
      below += is_beyond ? half + 1 : 0;
      count = is_beyond ? count - half - 1 : half;
    }
    return below;
  }

  /// A line's runs lie end to end. Only the last may be short.
  INLINE Index entries_of_line(Index span) const {
    return quotient(lines_.length, span) * lesser(kept_, span) + lesser(kept_, modulo(lines_.length, span));
  }

  /// Writes an entry to its run, or to the results if that run is the whole line.
  INLINE void put(const Entry& entry, Index line, Index run, Index rank, int64_t span, Entry* runs) const {
    if (rank >= kept_) return;
    if (span < lines_.length) {
      runs[line * entries_of_line(Index(span)) + run * lesser(kept_, Index(span)) + rank] = entry;
      return;
    }
    const Index at = Lines{lines_.count, kept_, lines_.stride}.start_of(line) + rank * lines_.stride;
    values_[at] = narrow<T>(element_at(line, entry.position));
    positions_[at] = entry.position;
  }

  Lines lines_;
  Index kept_;
  T* values_;
  int64_t* positions_;
  Entry* runs_;
  Read read_;
};

template <class Config, class T, class Read>
INLINE auto line_sorter(Lines lines, Index kept, T* values, int64_t* positions, void* workspace, Read read) {
  return LineSorter<Config, T, Read>(lines, kept, values, positions, workspace, read);
}
