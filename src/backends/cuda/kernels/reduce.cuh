#pragma once

#include "reducers.cuh"

/// Reduces read(item, step) over the steps, and calls write(column, state). The blocks along y share the steps.
///
/// Config has:
///  - kItems and kSlices: a block takes kItems items, each with kSlices threads;
///  - kWidth: the lanes that `read` gives;
///  - kLanesAreColumns: whether those are kWidth columns of an item, which neighbouring threads continue. If not,
///    they are kWidth positions of one column, and neighbouring threads take the following steps.
template <class Config, class Reducer, class Read, class Write>
__device__ void reduce(Index items, Index steps, Read read, Write write) {
  using State = typename Reducer::State;
  constexpr int kOwnColumns = Config::kLanesAreColumns ? Config::kWidth : 1;
  constexpr int kColumns = Config::kItems * kOwnColumns;
  constexpr int kThreads = Config::kItems * Config::kSlices;
  constexpr int kLoadsInFlight = 4;

  const int local_item = Config::kLanesAreColumns ? threadIdx.x % Config::kItems : threadIdx.x / Config::kSlices;
  const int slice = Config::kLanesAreColumns ? threadIdx.x / Config::kItems : threadIdx.x % Config::kSlices;
  const Index item = Index(blockIdx.x) * Config::kItems + local_item;
  const Index stride = Index(gridDim.y) * Config::kSlices;
  begin_kernel();

  LANES(State, kOwnColumns, states) = Reducer::empty();
  const auto take = [&](const auto& pack, Index step) {
#pragma unroll
    for (int lane = 0; lane < Config::kWidth; ++lane) {
      State& state = states[lane % kOwnColumns];
      state = Reducer::add(state, pack[lane], Config::kLanesAreColumns ? step : step * Config::kWidth + lane);
    }
  };
  if (item < items) {
    for (Index step = Index(blockIdx.y) * Config::kSlices + slice; step < steps; step += kLoadsInFlight * stride) {
      decltype(read(0, 0)) packs[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i)
        packs[i] = read(item, step + i * stride < steps ? step + i * stride : step);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (step + i * stride < steps) take(packs[i], step + i * stride);
      }
    }
  }

  // Columns are stored lane first, so that neighbouring threads write neighbouring states.
  __shared__ State shared[Config::kSlices * kColumns];
#pragma unroll
  for (int lane = 0; lane < kOwnColumns; ++lane)
    shared[slice * kColumns + lane * Config::kItems + local_item] = states[lane];
  __syncthreads();
#pragma unroll
  for (int slices = Config::kSlices; slices > 1; slices = (slices + 1) / 2) {
    for (int i = threadIdx.x; i < slices / 2 * kColumns; i += kThreads) {
      shared[i] = Reducer::merge(shared[i], shared[i + (slices + 1) / 2 * kColumns]);
    }
    __syncthreads();
  }
  for (int local = threadIdx.x; local < kColumns; local += kThreads) {
    const Index column = Index(blockIdx.x) * kColumns + local;
    if (column < items * kOwnColumns) write(column, shared[local % kOwnColumns * Config::kItems + local / kOwnColumns]);
  }
}
