#include "tools/quantize/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace camshaft {
namespace {

constexpr int kBins = 2048;
constexpr double kClippedShare = 1e-5;
/// A channel this many times the median one is an outlier, which would leave the others few levels.
constexpr float kOutlierRatio = 4;

/// The bins below the threshold.
int percentile_bins(std::span<const int64_t> histogram) {
  const auto total = static_cast<double>(std::reduce(histogram.begin(), histogram.end()));
  int bins = kBins;
  for (int64_t clipped = 0; bins > 1; --bins) {
    clipped += histogram[bins - 1];
    if (static_cast<double>(clipped) > total * kClippedShare) break;
  }
  return bins;
}

/// The Kullback-Leibler divergence between the histogram clipped to `bins`, and those bins merged into `levels`.
double divergence(std::span<const double> counts, int bins, int levels) {
  const double total = std::reduce(counts.begin(), counts.end());
  const double clipped = std::reduce(counts.begin() + bins, counts.end());
  double sum = 0;
  for (int level = 0; level < levels; ++level) {
    const int first = level * bins / levels;
    const int end = (level + 1) * bins / levels;
    const auto count_at = [&](int bin) { return counts[bin] + (bin == bins - 1 ? clipped : 0); };
    int occupied = 0;
    for (int bin = first; bin < end; ++bin) occupied += count_at(bin) > 0 ? 1 : 0;
    // A level that only clipped numbers reach counts as if it had one of its own.
    const double merged = std::max(std::reduce(counts.begin() + first, counts.begin() + end), 1.0);
    for (int bin = first; bin < end; ++bin) {
      const double wanted = count_at(bin) / total;
      if (wanted > 0) sum += wanted * std::log(wanted / (merged / occupied / std::max(total - clipped, 1.0)));
    }
  }
  return sum;
}

int entropy_bins(std::span<const int64_t> histogram, int levels) {
  std::vector<double> counts(histogram.begin(), histogram.end());
  counts[0] = counts[1];  // A ReLU's zeros are exact at any scale, and would outweigh all else.
  int best = kBins;
  double least = std::numeric_limits<double>::infinity();
  for (int bins = kBins; bins >= levels; bins -= 8) {
    if (const double found = divergence(counts, bins, levels); found < least) {
      least = found;
      best = bins;
    }
  }
  return best;
}

}  // namespace

ActivationStatistics::ActivationStatistics(std::span<const WeightedLayer* const> readers) : histogram_(kBins) {
  if (std::ranges::none_of(readers, &WeightedLayer::is_conv)) {
    weight_magnitudes_.resize(readers.front()->matrix.shape()[1]);
    for (const WeightedLayer* const layer : readers) {
      const std::span<const float> weights = layer->matrix.elements<float>();
      for (size_t i = 0; i < weights.size(); ++i) {
        float& largest = weight_magnitudes_[i % weight_magnitudes_.size()];
        largest = std::max(largest, std::abs(weights[i]));
      }
    }
  }
  lows_.resize(std::max<size_t>(weight_magnitudes_.size(), 1));
  highs_ = lows_;
}

void ActivationStatistics::add_extremes(const Tensor& sample) {
  const std::span<const float> numbers = sample.elements<float>();
  const size_t channels = lows_.size();
  bool is_finite = true;
  for (size_t i = 0, channel = 0; i < numbers.size(); ++i, channel = channel + 1 == channels ? 0 : channel + 1) {
    is_finite &= std::isfinite(numbers[i]);
    if (numbers[i] < lows_[channel]) lows_[channel] = numbers[i];
    if (numbers[i] > highs_[channel]) highs_[channel] = numbers[i];
  }
  is_finite_ &= is_finite;
}

void ActivationStatistics::choose_smoothing() {
  std::vector<float> magnitudes;
  for (size_t i = 0; i < lows_.size(); ++i) magnitudes.push_back(std::max(-lows_[i], highs_[i]));
  std::vector<float> sorted = magnitudes;
  std::ranges::sort(sorted);
  const float median = sorted[sorted.size() / 2];
  if (median > 0 && sorted.back() > kOutlierRatio * median) {
    // SmoothQuant with a strength of a half: each channel's activations and weights end with the same magnitude. The
    // floors keep a channel that the samples leave quiet from being amplified without limit.
    const float least_weight = std::max(std::ranges::max(weight_magnitudes_) / 1024, std::numeric_limits<float>::min());
    for (size_t i = 0; i < magnitudes.size(); ++i) {
      whole_.smoothing.push_back(std::sqrt(std::max(weight_magnitudes_[i], least_weight)) /
                                 std::sqrt(std::max(magnitudes[i], median)));
    }
  }
  for (size_t i = 0; i < lows_.size(); ++i) {
    const float factor = whole_.smoothing.empty() ? 1 : whole_.smoothing[i];
    whole_.low = std::min(whole_.low, lows_[i] * factor);
    whole_.high = std::max(whole_.high, highs_[i] * factor);
  }
}

void ActivationStatistics::add_to_histogram(const Tensor& sample) {
  const float per_bin = kBins / std::max(-whole_.low, whole_.high);
  if (!is_finite_ || !std::isfinite(per_bin)) return;
  std::vector<float> factors = whole_.smoothing.empty() ? std::vector<float>{1} : whole_.smoothing;
  for (float& factor : factors) factor *= per_bin;
  const std::span<const float> numbers = sample.elements<float>();
  for (size_t i = 0, channel = 0; i < numbers.size(); ++i, channel = channel + 1 == factors.size() ? 0 : channel + 1) {
    const float bin = std::abs(numbers[i]) * factors[channel];
    ++histogram_[bin < kBins ? static_cast<int>(bin) : kBins - 1];
  }
}

ActivationRange ActivationStatistics::range(RangeMethod method) const {
  const float largest = std::max(-whole_.low, whole_.high);
  if (method == RangeMethod::kMinMax || largest == 0) return whole_;
  const auto levels = static_cast<int>(255 * (largest / (double{whole_.high} - whole_.low)));
  const int bins = method == RangeMethod::kEntropy ? entropy_bins(histogram_, levels) : percentile_bins(histogram_);
  const float threshold = largest / kBins * static_cast<float>(bins);
  return {std::max(whole_.low, -threshold), std::min(whole_.high, threshold), whole_.smoothing};
}

}  // namespace camshaft
