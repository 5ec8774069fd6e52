// What the samples show of each layer's input, and the ranges that follow.
#pragma once

#include "tools/quantize/qdq_nodes.h"

namespace camshaft {

/// Sees every sample twice: first for the extremes, and then for a histogram between them.
class ActivationStatistics {
 public:
  /// `readers` are the layers that read the activation.
  explicit ActivationStatistics(std::span<const WeightedLayer* const> readers);

  void add_extremes(const Tensor& sample);
  bool is_finite() const { return is_finite_; }
  /// Between the two passes.
  void choose_smoothing();
  void add_to_histogram(const Tensor& sample);

  ActivationRange range(RangeMethod method) const;

 private:
  /// The largest weight that meets each channel. Empty unless only matrix products read the activation.
  std::vector<float> weight_magnitudes_;
  /// For each channel if there are such weights, and otherwise for all.
  std::vector<float> lows_;
  std::vector<float> highs_;
  bool is_finite_ = true;
  ActivationRange whole_;
  /// Of magnitudes, up to the largest.
  std::vector<int64_t> histogram_;
};

}  // namespace camshaft
