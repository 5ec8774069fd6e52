#pragma once

#include "tools/quantize/statistics.h"

namespace camshaft {

/// Runs the samples through engines of a float model and of its quantized variants.
class Calibrator {
 public:
  /// The variants are built as `trial_options` says. All four outlive it.
  Calibrator(const ModelSyntax& model, const Calibration& calibration, const BuildOptions& trial_options,
             const RuntimeOptions& runtime);

  /// For the inputs of the chosen layers. A layer whose input is not finite gets that as its reason.
  std::map<std::string, ActivationStatistics> measure(std::vector<WeightedLayer>& layers) const;
  /// The largest error of an output: the root mean square of its relative L2 errors on some of the samples.
  double error_of(const ModelSyntax& variant);

 private:
  Engine build(const ModelSyntax& model, BuildOptions options) const;
  void report(std::string_view stage, size_t done, size_t total) const;

  const ModelSyntax& model_;
  const Calibration& calibration_;
  const BuildOptions& trial_options_;
  const RuntimeOptions& runtime_;
  std::map<size_t, NamedValues> expected_;  ///< By sample.
  size_t trials_ = 0;
};

}  // namespace camshaft
