// A whole 16-bit RNN, GRU or LSTM layer on mma.sync. A warp keeps the weights of eight hidden units in its registers.
// A team is one block or one cluster, and takes one direction of eight sequences. Its warps pass h to each other
// through shared memory.
//
// Config has Element, kGates, kHidden, kDirections, kBlocks (of a team), kWarps, kWidth (of a read of the weights),
// kIsReversed and kHasLengths.
#pragma once

#include "cell.cuh"
#include "indexing.cuh"
#include "warp_matrix.cuh"
#if __CUDA_ARCH__ >= 900
#include "hopper_ptx.cuh"
#endif

namespace recurrent {

constexpr int kTeamSequences = 8;
constexpr int kWarpUnits = 8;
/// A load from the far half of the L2 cache takes longer than a step.
constexpr int kStepsAhead = 2;

/// The team's h, for odd and even steps: no warp can be two steps ahead of another.
template <class Config>
struct Exchange {
  static constexpr int kUnits = Config::kBlocks * Config::kWarps * kWarpUnits;
  static constexpr int kChunks = (Config::kHidden + 31) / 32;
  /// Two rows of 64 bytes must fall in different banks.
  static constexpr int kPitch = ((kUnits + 31) / 32 | 1) * 32;
  using Element = typename Config::Element;

  alignas(16) Element hidden[2][kTeamSequences][kPitch];
  uint64_t barriers[2];

#if __CUDA_ARCH__ >= 900
  INLINE auto& barrier(Index step) { return reinterpret_cast<camshaft::cuda::hopper::Barrier&>(barriers[step & 1]); }
#endif

  /// Once the first h has been written.
  INLINE void open() {
    if constexpr (Config::kBlocks == 1) return __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x < 2) barrier(threadIdx.x).initialize(1);
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
#endif
  }

  /// Lane 4 * g + t has unit g of sequences 2 * t and 2 * t + 1.
  INLINE void post(Index step, int first_unit, float even, float odd) {
    const uint32_t lane = threadIdx.x % kWarpSize;
    const uint32_t pair = transpose_matrix(narrow_pair<Element>(even, odd));
    Element* const row = &hidden[step & 1][lane / 4][first_unit];
    if constexpr (Config::kBlocks == 1) {
      reinterpret_cast<uint32_t*>(row)[lane % 4] = pair;
    } else {
#if __CUDA_ARCH__ >= 900
      using namespace camshaft::cuda::hopper;
      const auto word = [&](int i) { return __uint_as_float(__shfl_sync(kAllLanes, pair, i, 4)); };
      const float words[] = {word(0), word(1), word(2), word(3)};
#pragma unroll
      for (uint32_t first = 0; first < Config::kBlocks; first += 4) {
        if (const uint32_t block = first + lane % 4; first + 4 <= Config::kBlocks || block < Config::kBlocks) {
          send(address_in_block(shared_address(row), block), address_in_block(barrier(step).address(), block), words[0],
               words[1], words[2], words[3]);
        }
      }
#endif
    }
  }

  /// For a step after the first.
  INLINE void wait(Index step) {
    if constexpr (Config::kBlocks == 1) return __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) barrier(step).arrive_expecting(kTeamSequences * kUnits * sizeof(Element));
    barrier(step).wait((step - 1) >> 1 & 1);
#endif
  }
};

/// A matrix has two gates of the warp's units as its rows. Of every 32 of its columns, a thread holds 8 consecutive
/// ones, so that one load gives it their h.
template <class Config>
class WarpWeights {
 public:
  /// `read(gate, run)` gives kWidth weights of the thread's unit.
  template <class Read>
  INLINE explicit WarpWeights(Read read) {
#pragma unroll
    for (int i = 0; i < Config::kGates * kChunks; ++i) {
      const int gate = i / kChunks, chunk = i % kChunks;
      Pack<float, 8> row;
#pragma unroll
      for (int first = 0; first < 8; first += Config::kWidth) {
        const auto run = read(gate, (chunk * 32 + threadIdx.x % 4 * 8 + first) / Config::kWidth);
#pragma unroll
        for (int lane = 0; lane < Config::kWidth; ++lane) row[first + lane] = run[lane];
      }
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        matrices_[gate / 2][2 * chunk + pair / 2][pair % 2 * 2 + gate % 2] =
            narrow_pair<Element>(row[2 * pair], row[2 * pair + 1]);
      }
    }
  }

  /// Adds the products with the h of the thread's two sequences. `row` is that of sequence lane / 4.
  INLINE void multiply(const typename Config::Element* row, Gates (&sums)[2]) const {
    Pack<float, 4> chains[kMatrices][2] = {};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto h = bit_cast<Pack<uint32_t, 4>>(load<8>(row + chunk * 32 + threadIdx.x % 4 * 8));
#pragma unroll
      for (int i = 0; i < 2 * kMatrices; ++i)
        multiply_add<Element>(chains[i / 2][i % 2], matrices_[i / 2][2 * chunk + i % 2], h[i % 2 * 2],
                              h[i % 2 * 2 + 1]);
    }
#pragma unroll
    for (int i = 0; i < 2 * Config::kGates; ++i)
      sums[i % 2][i / 2] += chains[i / 4][0][i % 4] + chains[i / 4][1][i % 4];
  }

 private:
  using Element = typename Config::Element;
  static constexpr int kChunks = Exchange<Config>::kChunks;
  static constexpr int kMatrices = (Config::kGates + 1) / 2;

  Pack<uint32_t, 4> matrices_[kMatrices][2 * kChunks] = {};
};

/// The readers take their operands' coordinates, but the last of `read_weight` counts runs, and gives zeros past the
/// end.
template <class Config, class T, class Projected, class ReadWeight, class ReadBias, class ReadState, class ReadLength>
INLINE void run_on_tensor_cores(T* out, Index steps, Index batch, ReadWeight read_weight, const Projected* projected,
                                ReadBias read_bias, ReadState read_state, ReadLength read_length) {
  using Shared = Exchange<Config>;
  using Word = typename WordOf<sizeof(Projected)>::Type;
  constexpr int kHidden = Config::kHidden;
  __shared__ Shared exchange;
  const int lane = threadIdx.x % kWarpSize;
  const int first_unit = (blockIdx.x % Config::kBlocks * Config::kWarps + threadIdx.x / kWarpSize) * kWarpUnits;
  const int unit = min(first_unit + lane / 4, kHidden - 1);
  const Index team = blockIdx.x / Config::kBlocks, direction = modulo(team, Config::kDirections);
  const Index first_sequence = quotient(team, Config::kDirections) * kTeamSequences;
  const auto own_sequence = [&](int side) { return first_sequence + lane % 4 * 2 + side; };
  const auto sequence = [&](int side) { return lesser(own_sequence(side), batch - 1); };
  const auto time_of = [&](Index step) { return Config::kIsReversed || direction == 1 ? steps - 1 - step : step; };
  const auto put = [&](Index time, int side, float value) {
    if (first_unit + lane / 4 < kHidden && own_sequence(side) < batch)
      store(out + ((time * batch + sequence(side)) * Config::kDirections + direction) * kHidden + unit,
            splat<1>(value));
  };
  const auto load_gates = [&](Index step, int side, uint32_t(&x)[Config::kGates]) {
    const Index row = (time_of(lesser(step, steps - 1)) * batch + sequence(side)) * Config::kDirections + direction;
#pragma unroll
    for (int gate = 0; gate < Config::kGates; ++gate)
      x[gate] = reinterpret_cast<const Word*>(projected)[(row * Config::kGates + gate) * kHidden + unit];
  };

  wait_for_predecessor();
  const WarpWeights<Config> weights(
      [&](int gate, Index run) { return read_weight(direction, gate * kHidden + unit, run); });
  LANES(float, 4, bias) = lane < Config::kGates ? read_bias(direction, lane * kHidden + unit)[0] : 0;
  float h[2], c[2];
  int64_t lengths[2] = {steps, steps};
  uint32_t ahead[kStepsAhead][2][Config::kGates];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    h[side] = read_state(0, sequence(side), direction, unit)[0];
    c[side] = Config::kGates == 4 ? read_state(1, sequence(side), direction, unit)[0] : 0;
    if constexpr (Config::kHasLengths) lengths[side] = read_length(sequence(side))[0];
    for (int step = 0; step < kStepsAhead && steps > 0; ++step) load_gates(step, side, ahead[step][side]);
  }
#pragma unroll 8
  for (int i = threadIdx.x; i < kTeamSequences * Shared::kPitch; i += Config::kWarps * kWarpSize) {
    const int row = i / Shared::kPitch, column = i % Shared::kPitch;
    const float first = read_state(0, lesser(first_sequence + row, batch - 1), direction, min(column, kHidden - 1))[0];
    exchange.hidden[0][row][column] = narrow<typename Config::Element>(column < kHidden ? first : 0);
    exchange.hidden[1][row][column] = {};
  }
  exchange.open();

  const auto take_step = [&](Index step, uint32_t(&loaded)[2][Config::kGates]) {
    Gates x[2] = {};
#pragma unroll
    for (int i = 0; i < 2 * Config::kGates; ++i)
      x[i % 2][i / 2] = widen(bit_cast<Projected>(Word(loaded[i % 2][i / 2])));
    for (int side = 0; side < 2; ++side) load_gates(step + kStepsAhead, side, loaded[side]);
    if (step > 0) exchange.wait(step);
    Gates sums[2] = {bias, bias};
    weights.multiply(exchange.hidden[step & 1][lane / 4], sums);
    const auto is_active = [&](int side) { return !Config::kHasLengths || time_of(step) < lengths[side]; };
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (is_active(side))
        advance<Config::kGates, kSame<typename Config::Element, Half>>(x[side], sums[side], h[side], c[side]);
    }
    if (step + 1 < steps) exchange.post(step + 1, first_unit, h[0], h[1]);
    for (int side = 0; side < 2; ++side) put(time_of(step), side, is_active(side) ? h[side] : 0);
  };
#pragma unroll 1
  for (Index first = 0; first < steps; first += kStepsAhead) {
#pragma unroll
    for (int i = 0; i < kStepsAhead; ++i) {
      if (first + i < steps) take_step(first + i, ahead[i]);
    }
  }
  release_successor();
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    put(steps, side, h[side]);
    if (Config::kGates == 4) put(steps + 1, side, c[side]);
  }
}

}  // namespace recurrent
