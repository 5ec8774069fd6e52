// The running softmax of attention, on scores laid out as wgmma leaves them.
#pragma once

#include "hopper_ptx.cuh"
#include "scalar_functions.cuh"

namespace camshaft::cuda::hopper {

/// A thread holds parts of two rows, eight apart. Element i of an array belongs to row half_of(i), and to column
/// column_of(i) plus twice the thread's place in its quad.
constexpr int half_of(int index) { return index / 2 % 2; }
constexpr int column_of(int index) { return index / 4 * 8 + index % 2; }

INLINE float minus_infinity() { return __uint_as_float(0xff800000); }

template <class Config>
class RunningSoftmax {
 public:
  static constexpr int kScores = Config::kKeys / 2;
  static constexpr int kLiveScores = Config::kLiveKeys / 2;

  /// Turns scores into weights, 2 ^ (factor * (score - the row's base)). The base is the largest score as of the last
  /// time that one rose far above it, so most tiles need neither their rows' maxima nor any rescaling.
  template <bool kIsBiased>
  INLINE void weigh(float (&scores)[kScores], float factor) {
    const auto rises = [&](float top, int half) {
      return Config::kIsOneTile || (top - largest_[half]) * factor > kMostExponent;
    };
    has_decayed_ =
        Config::kIsOneTile || __any_sync(kAllLanes, rises(bound(scores, 0), 0) || rises(bound(scores, 1), 1));
    if (has_decayed_) {
      float tops[4] = {largest_[0], largest_[0], largest_[1], largest_[1]};
#pragma unroll
      for (int i = 0; i < kLiveScores; ++i) tops[i % 4] = fmaxf(tops[i % 4], scores[i]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float top = fmaxf(tops[2 * half], tops[2 * half + 1]);
        top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 1));
        top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 2));
        if (!rises(top, half)) top = largest_[half];  // So no row's rounding depends on another's scores.
        decays_[half] = fast_exp2((largest_[half] - base_for(top)) * factor);
        largest_[half] = top;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) totals_[i] *= decay(i);
    }
    const float bases[2] = {base_for(largest_[0]), base_for(largest_[1])};
#pragma unroll
    for (int i = 0; i < kLiveScores; ++i) {
      // A mask of float's minimum would overflow if it were scaled before the subtraction.
      const float base = bases[half_of(i)];
      scores[i] = fast_exp2(kIsBiased ? (scores[i] - base) * factor : scores[i] * factor - base * factor);
      totals_[i % 4] += scores[i];
    }
  }

  /// Whether the last weigh() may have moved any base of the warp.
  INLINE bool has_decayed() const { return has_decayed_; }
  /// If so, what that implies for element `index` of all that was summed before it.
  INLINE float decay(int index) const { return decays_[half_of(index)]; }

  INLINE float inverse_total(int half) const {
    float total = totals_[2 * half] + totals_[2 * half + 1];
    total += __shfl_xor_sync(kAllLanes, total, 1);
    total += __shfl_xor_sync(kAllLanes, total, 2);
    return Config::kZeroMaskedRows && total == 0 ? 0 : fast_reciprocal(total);
  }

 private:
  /// A weight may reach two to this power, which float16 holds with room to spare.
  static constexpr float kMostExponent = 8;

  /// The largest of zero and the thread's scores in one row. As integers, three are compared in one instruction.
  static INLINE float bound(const float (&scores)[kScores], int half) {
    int bits[2] = {};
#pragma unroll
    for (int i = 2 * half; i < kLiveScores; i += 4) {
      bits[i / 4 % 2] = max(max(bits[i / 4 % 2], __float_as_int(scores[i])), __float_as_int(scores[i + 1]));
    }
    return __int_as_float(max(bits[0], bits[1]));
  }

  static INLINE float base_for(float largest) { return largest == minus_infinity() ? 0 : largest; }

  bool has_decayed_ = false;
  float largest_[2] = {minus_infinity(), minus_infinity()};
  float decays_[2] = {};
  float totals_[4] = {};  ///< Two for each row, which halves the chains of dependent additions.
};

}  // namespace camshaft::cuda::hopper
