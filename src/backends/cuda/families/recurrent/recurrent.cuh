// A whole RNN, GRU or LSTM layer in one launch. A warp keeps one hidden unit's weights in its registers for all steps.
// The blocks of a team cover the units, and take one direction of kRows sequences at a time. They pass h to each other
// through the L2 cache, so all must be running at once.
//
// Config has kGates, kHidden, kDirections, kRows (a power of two), kWarps, kIsReversed and kHasLengths.
#pragma once

#include "cell.cuh"
#include "indexing.cuh"

namespace recurrent {

/// A number with the step that it is for. Since they travel in one word, a reader needs no fence or barrier.
using Letter = unsigned long long;

INLINE void post(Letter* box, float value, uint32_t step) {
  *static_cast<volatile Letter*>(box) = Letter(step) << 32 | __float_as_uint(value);
}

/// What the last run left must not pass for this one's.
INLINE void clear_boxes(void* workspace, Index count) {
  begin_kernel();
  const Index box = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (box < count) static_cast<Letter*>(workspace)[box] = 0;
}

template <class Config>
struct Layer {
  static constexpr int kThreads = Config::kWarps * kWarpSize;
  static constexpr int kWidth = Config::kHidden <= 32 ? 1 : Config::kHidden <= 64 ? 2 : 4;
  static constexpr int kPacks = (Config::kHidden + kWarpSize * kWidth - 1) / (kWarpSize * kWidth);
  static constexpr int kPitch = kPacks * kWarpSize * kWidth;
  static constexpr int kBoxes = Config::kRows * Config::kHidden;
  using Weights = float[Config::kGates][kPacks * kWidth];

  static INLINE int column_of(int i) {
    return (i / kWidth * kWarpSize + threadIdx.x % kWarpSize) * kWidth + i % kWidth;
  }

  /// Waits for every unit's h of this step.
  static INLINE void collect(const Letter* boxes, uint32_t step, float* hidden) {
    constexpr int kOwn = (kBoxes + kThreads - 1) / kThreads;
    constexpr int kAtOnce = kOwn < 8 ? kOwn : 8;
#pragma unroll
    for (int first = 0; first < kOwn; first += kAtOnce) {
      const auto box_of = [&](int i) { return min((first + i) * kThreads + int(threadIdx.x), kBoxes - 1); };
      Letter letters[kAtOnce];
      for (bool is_late = true; is_late;) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) letters[i] = static_cast<const volatile Letter*>(boxes)[box_of(i)];
        is_late = false;
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) is_late |= letters[i] >> 32 != step;
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if ((first + i) * kThreads + threadIdx.x >= kBoxes) continue;
        hidden[box_of(i) / Config::kHidden * kPitch + box_of(i) % Config::kHidden] = __uint_as_float(letters[i]);
      }
    }
  }

  /// At each distance, a lane hands over the half of its rows that its partner keeps.
  template <int kDistance>
  static INLINE void add_across(Gates (&sums)[Config::kRows]) {
    constexpr int kKept = Config::kRows * kDistance / kWarpSize;
    const bool is_upper = kKept > 0 && (threadIdx.x & kDistance) != 0;
#pragma unroll
    for (int i = 0; i < (kKept > 0 ? kKept : 1) * Config::kGates; ++i) {
      const int row = i / Config::kGates, gate = i % Config::kGates;
      const float low = sums[row][gate], high = sums[row + kKept][gate];
      sums[row][gate] = (is_upper ? high : low) + __shfl_xor_sync(kAllLanes, is_upper ? low : high, kDistance);
    }
    if constexpr (kDistance > 1) add_across<kDistance / 2>(sums);
  }

  /// The unit's products with the h of row lane / (32 / kRows).
  static INLINE Gates multiply(const Weights& weights, const float* hidden) {
    Gates sums[Config::kRows] = {};
#pragma unroll
    for (int i = 0; i < Config::kRows * kPacks; ++i) {
      const int row = i % Config::kRows, first = i / Config::kRows * kWidth;
      const Pack<float, kWidth> h = load<kWidth>(hidden + row * kPitch + column_of(first));
#pragma unroll
      for (int j = 0; j < Config::kGates * kWidth; ++j)
        sums[row][j / kWidth] += weights[j / kWidth][first + j % kWidth] * h[j % kWidth];
    }
    add_across<kWarpSize / 2>(sums);
    return sums[0];
  }
};

/// The readers take their operands' coordinates. Each item of work has two sets of boxes, for odd and even steps: no
/// block can be two steps ahead of another.
template <class Config, class T, class ReadWeight, class ReadProjected, class ReadBias, class ReadState,
          class ReadLength>
INLINE void run(T* out, Index steps, Index batch, void* workspace, ReadWeight read_weight, ReadProjected read_projected,
                ReadBias read_bias, ReadState read_state, ReadLength read_length) {
  using Layer = Layer<Config>;
  constexpr int kHidden = Config::kHidden, kRowLanes = kWarpSize / Config::kRows;
  __shared__ alignas(16) float hidden[Config::kRows * Layer::kPitch];
  const int own_unit = blockIdx.x * Config::kWarps + threadIdx.x / kWarpSize;
  const int unit = min(own_unit, kHidden - 1), row = threadIdx.x % kWarpSize / kRowLanes;
  const Index items = Config::kDirections * quotient(batch + Config::kRows - 1, Config::kRows);
  wait_for_predecessor();

  for (Index item = blockIdx.y; item < items; item += gridDim.y) {
    const Index direction = modulo(item, Config::kDirections);
    const Index first_sequence = quotient(item, Config::kDirections) * Config::kRows;
    const Index sequence = lesser(first_sequence + row, batch - 1);
    const bool posts = own_unit < kHidden && threadIdx.x % kRowLanes == 0;
    const auto put = [&](Index time, float value) {
      if (!posts || first_sequence + row >= batch) return;
      store(out + ((time * batch + sequence) * Config::kDirections + direction) * kHidden + unit, splat<1>(value));
    };
    const auto time_of = [&](Index step) { return Config::kIsReversed || direction == 1 ? steps - 1 - step : step; };
    const auto read_gates = [&](Index step) {
      LANES(float, 4, x) =
          lane < Config::kGates ? read_projected(time_of(step), sequence, direction, lane * kHidden + unit)[0] : 0;
      return x;
    };

    typename Layer::Weights weights;
#pragma unroll
    for (int i = 0; i < Config::kGates * Layer::kPacks * Layer::kWidth; ++i) {
      const int gate = i % Config::kGates, column = Layer::column_of(i / Config::kGates);
      weights[gate][i / Config::kGates] =
          column < kHidden ? read_weight(direction, gate * kHidden + unit, column)[0] : 0;
    }
    LANES(float, 4, bias) = lane < Config::kGates ? read_bias(direction, lane * kHidden + unit)[0] : 0;
    float h = read_state(0, sequence, direction, unit)[0];
    float c = Config::kGates == 4 ? read_state(1, sequence, direction, unit)[0] : 0;
    int64_t length = steps;
    if constexpr (Config::kHasLengths) length = read_length(sequence)[0];
    for (int i = threadIdx.x; i < Config::kRows * Layer::kPitch; i += Layer::kThreads) {
      const Index from = lesser(first_sequence + i / Layer::kPitch, batch - 1);
      hidden[i] = i % Layer::kPitch < kHidden ? read_state(0, from, direction, i % Layer::kPitch)[0] : 0;
    }

    Letter* const boxes = static_cast<Letter*>(workspace) + item * 2 * Layer::kBoxes;
    Gates next = {};
    if (steps > 0) next = read_gates(0);
    for (Index step = 0; step < steps; ++step) {
      const Gates x = next;
      if (step > 0) Layer::collect(boxes + (step & 1) * Layer::kBoxes, step, hidden);
      if (step + 1 < steps) next = read_gates(step + 1);
      __syncthreads();
      const Gates products = Layer::multiply(weights, hidden);
      LANES(float, 4, sums) = products[lane] + bias[lane];
      const bool is_active = time_of(step) < length;
      if (is_active) advance<Config::kGates>(x, sums, h, c);
      if (posts) post(boxes + (~step & 1) * Layer::kBoxes + row * kHidden + unit, h, step + 1);
      put(time_of(step), is_active ? h : 0);
      __syncthreads();
    }
    put(steps, h);
    if (Config::kGates == 4) put(steps + 1, c);
  }
}

}  // namespace recurrent
