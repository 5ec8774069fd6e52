// Normalizations whose statistics cover one row.
//
// Config has:
//  - kThreads: for one row; a power of two up to a warp, or whole warps;
//  - kRows: in a block;
//  - kWidth: the lanes of a pack;
//  - kPacks: that a thread keeps in registers, or 0 to read the row anew for each statistic.
#pragma once

#include "reducers.cuh"

/// One thread's part of a row.
template <class Config, class Read, class Fetch>
class Row {
 public:
  using Values = decltype((*static_cast<Read*>(nullptr))(0, 0));
  using Fetched = decltype((*static_cast<Fetch*>(nullptr))(0, 0));
  using T = decltype(widen(Values{}[0]));

  INLINE Row(Sweep sweep, Index rows, Index packs, bool fetch_is_constant, Read read, Fetch fetch)
      : packs_(packs), read_(read), fetch_(fetch) {
    const Index row = Index(sweep.block()) * Config::kRows + threadIdx.x / Config::kThreads;
    // Spare threads repeat the last row, since they must reach every barrier.
    is_spare_ = row >= rows;
    row_ = lesser(row, rows - 1);
    const auto fetch_all = [&] { for_each_held([&](int i, Index pack) { fetched_[i] = fetch(row_, pack); }); };
    if (fetch_is_constant) fetch_all();
    begin_kernel();
    for_each_held([&](int i, Index pack) { held_[i] = read(row_, pack); });
    if (!fetch_is_constant) fetch_all();
  }

  /// Merges transform(x) over the whole row.
  template <class Reducer, class Transform>
  INLINE T reduce(Transform transform) const {
    T state = Reducer::empty();
    const auto take = [&](const Values& values) {
#pragma unroll
      for (int lane = 0; lane < Config::kWidth; ++lane) state = Reducer::merge(state, transform(values[lane]));
    };
    for_each_held([&](int i, Index) { take(held_[i]); });
    for_each_streamed([&](Index pack) { take(read_(row_, pack)); });
    return across_threads<Reducer>(state);
  }

  /// Hands transform(x) to the epilogue.
  template <class Finish, class Transform>
  INLINE void write(Finish finish, Transform transform) const {
    if (is_spare_) return;
    const auto put = [&](Index pack, const Values& values, const Fetched& fetched) {
      LANES(T, Config::kWidth, result) = transform(values[lane]);
      finish(row_, pack, result, fetched);
    };
    for_each_held([&](int i, Index pack) { put(pack, held_[i], fetched_[i]); });
    for_each_streamed([&](Index pack) { put(pack, read_(row_, pack), fetch_(row_, pack)); });
  }

 private:
  template <class Body>
  INLINE void for_each_held(Body body) const {
#pragma unroll
    for (int i = 0; i < Config::kPacks; ++i) {
      const Index pack = i * Config::kThreads + threadIdx.x % Config::kThreads;
      if (pack < packs_) body(i, pack);
    }
  }

  template <class Body>
  INLINE void for_each_streamed(Body body) const {
    if constexpr (Config::kPacks == 0) {
      for (Index pack = threadIdx.x % Config::kThreads; pack < packs_; pack += Config::kThreads) body(pack);
    }
  }

  template <class Reducer>
  static INLINE T across_threads(T state) {
#pragma unroll
    for (int distance = lesser(Config::kThreads, kWarpSize) / 2; distance > 0; distance /= 2) {
      state = Reducer::merge(state, __shfl_xor_sync(kAllLanes, state, distance));
    }
    if constexpr (Config::kThreads > kWarpSize) {
      constexpr int kWarps = Config::kThreads / kWarpSize;
      __shared__ T shared[Config::kRows * kWarps];
      __syncthreads();
      if (threadIdx.x % kWarpSize == 0) shared[threadIdx.x / kWarpSize] = state;
      __syncthreads();
      state = Reducer::empty();
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp)
        state = Reducer::merge(state, shared[threadIdx.x / Config::kThreads * kWarps + warp]);
    }
    return state;
  }

  Index row_;
  Index packs_;
  bool is_spare_;
  Read read_;
  Fetch fetch_;
  Values held_[Config::kPacks > 0 ? Config::kPacks : 1];
  Fetched fetched_[Config::kPacks > 0 ? Config::kPacks : 1];
};

template <class Config, class Read, class Fetch>
INLINE Row<Config, Read, Fetch> load_row(Sweep sweep, Index rows, Index packs, bool fetch_is_constant, Read read,
                                         Fetch fetch) {
  return {sweep, rows, packs, fetch_is_constant, read, fetch};
}

template <bool kCentered, class Row, class Finish>
INLINE void normalize(const Row& row, Index length, double epsilon, Finish finish) {
  using T = typename Row::T;
  const T share = T(1) / T(length);
  const T mean = kCentered ? row.template reduce<Sum<T>>([](T x) { return x; }) * share : T(0);
  const T variance = row.template reduce<Sum<T>>([=](T x) { return (x - mean) * (x - mean); }) * share;
  const T scale = rsqrt(variance + T(epsilon));
  row.write(finish, [=](T x) { return (x - mean) * scale; });
}

INLINE float exp_of_nonpositive(float x) { return fast_exp2(x * kLog2E); }
INLINE double exp_of_nonpositive(double x) { return exp(x); }

template <bool kLogarithmic, class Row, class Finish>
INLINE void softmax(const Row& row, Finish finish) {
  using T = typename Row::T;
  const T largest = row.template reduce<Max<T>>([](T x) { return x; });
  const T total = row.template reduce<Sum<T>>([=](T x) { return exp_of_nonpositive(x - largest); });
  if constexpr (kLogarithmic) {
    row.write(finish, [=, log_total = log(total)](T x) { return x - largest - log_total; });
  } else {
    row.write(finish, [=, scale = 1 / total](T x) { return exp_of_nonpositive(x - largest) * scale; });
  }
}
