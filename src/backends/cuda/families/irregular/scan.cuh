// Running totals along lines. Each line is cut into chunks, and a team of kLanes threads (1 or 32) takes each chunk.
// One kernel totals every chunk but a line's last, and another scans each chunk from the total of those before it.
// No team waits for another, and the order of the arithmetic depends on the shape alone.
#pragma once

#include "lines.cuh"
#include "reducers.cuh"

template <int kLanes, class Reducer>
class ChunkedScan {
 public:
  using T = typename Reducer::State;

  /// `workspace` has room for chunks - 1 totals a line.
  INLINE ChunkedScan(Lines lines, Index chunks, void* workspace)
      : lines_(lines), chunks_(chunks), totals_(static_cast<T*>(workspace)) {}

  /// `read(position)` gives a pack of one element.
  template <class Read>
  INLINE void total_chunks(Read read) const {
    begin_kernel();
    const Chunk chunk = chunk_of_team();
    if (chunk.number >= chunks_ - 1) return;
    T total = Reducer::empty();
#pragma unroll 4
    for (Index i = lane(); i < chunk.length; i += kLanes) {
      total = Reducer::merge(total, T(read(position_of(chunk, i))[0]));
    }
    total = of_last_lane(scan_lanes(total));
    if (lane() == 0) totals_[chunk.number * lines_.count + chunk.line] = total;
  }

  /// `emit(position, element, total)` gets each element with the total up to and including it.
  template <class Read, class Emit>
  INLINE void scan_chunks(Read read, Emit emit) const {
    begin_kernel();
    const Chunk chunk = chunk_of_team();
    if (chunk.number >= chunks_) return;
    T carry = total_before(chunk);
    for (Index batch = 0; batch < chunk.length; batch += kBatch * kLanes) {
      T elements[kBatch];
#pragma unroll
      for (int item = 0; item < kBatch; ++item) {
        const Index i = batch + item * kLanes + lane();
        elements[item] = i < chunk.length ? T(read(position_of(chunk, i))[0]) : Reducer::empty();
      }
#pragma unroll
      for (int item = 0; item < kBatch; ++item) {
        const Index i = batch + item * kLanes + lane();
        const T total = Reducer::merge(carry, scan_lanes(elements[item]));
        if (i < chunk.length) emit(position_of(chunk, i), elements[item], total);
        carry = of_last_lane(total);
      }
    }
  }

 private:
  /// Loads that each thread has in flight.
  static constexpr int kBatch = 4;

  struct Chunk {
    Index line;
    Index number;
    Index start;
    Index length;  ///< Not positive for a chunk beyond the line's end.
  };

  static INLINE int lane() { return threadIdx.x % kLanes; }

  /// Neighboring teams take neighboring lines, which makes the loads of lone threads coalesce.
  INLINE Chunk chunk_of_team() const {
    const Index team = Index(blockIdx.x) * Index(blockDim.x / kLanes) + Index(threadIdx.x / kLanes);
    const Index number = quotient(team, lines_.count);
    if (number >= chunks_) return {0, number, 0, 0};
    const Index line = team - number * lines_.count;
    const Index full_length = quotient(lines_.length + chunks_ - 1, chunks_);
    const Index first = lesser(number * full_length, lines_.length);
    return {line, number, lines_.start_of(line) + first * lines_.stride, lesser(full_length, lines_.length - first)};
  }

  INLINE Index position_of(const Chunk& chunk, Index i) const { return chunk.start + i * lines_.stride; }

  INLINE T total_before(const Chunk& chunk) const {
    T total = Reducer::empty();
#pragma unroll 4
    for (Index earlier = lane(); earlier < chunk.number; earlier += kLanes) {
      total = Reducer::merge(total, totals_[earlier * lines_.count + chunk.line]);
    }
    return of_last_lane(scan_lanes(total));
  }

  INLINE T scan_lanes(T value) const {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const T earlier = T(__shfl_up_sync(kAllLanes, value, distance));
      if (lane() >= distance) value = Reducer::merge(earlier, value);
    }
    return value;
  }

  static INLINE T of_last_lane(T value) {
    if constexpr (kLanes == 1) {
      return value;
    } else {
      return T(__shfl_sync(kAllLanes, value, kLanes - 1));
    }
  }

  Lines lines_;
  Index chunks_;
  T* totals_;
};
