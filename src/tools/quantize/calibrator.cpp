#include "tools/quantize/calibrator.h"

#include <camshaft/context.h>

#include <algorithm>
#include <cmath>

#include "base/dtypes.h"
#include "base/parallel.h"
#include "engine/build_from_syntax.h"
#include "tools/comparison.h"

namespace camshaft {
namespace {

/// The samples that errors are measured on. Their outputs are held throughout.
constexpr size_t kMostJudgedSamples = 16;

bool holds_floats(const IoValue& value) { return !value.is_tensor() || is_float(value.tensor().dtype()); }

}  // namespace

Calibrator::Calibrator(const ModelSyntax& model, const Calibration& calibration, const BuildOptions& trial_options,
                       const RuntimeOptions& runtime)
    : model_(model), calibration_(calibration), trial_options_(trial_options), runtime_(runtime) {
  Context context(build(model, {}));
  const size_t judged = std::min(calibration.sample_count, kMostJudgedSamples);
  for (size_t i = 0; i < judged; ++i) {
    report("running the float model", i, judged);
    const size_t sample = i * calibration.sample_count / judged;
    NamedValues& outputs = expected_[sample] = context.run(calibration.read_sample(sample));
    // A label or an index has no distance, so it counts only if there is nothing else.
    if (std::ranges::any_of(outputs, [](const auto& output) { return holds_floats(output.second); })) {
      std::erase_if(outputs, [](const auto& output) { return !holds_floats(output.second); });
    }
  }
}

void Calibrator::report(std::string_view stage, size_t done, size_t total) const {
  if (runtime_.progress) runtime_.progress(stage, static_cast<int64_t>(done), static_cast<int64_t>(total));
}

Engine Calibrator::build(const ModelSyntax& model, BuildOptions options) const {
  options.effort = 0;
  // These have to run, so an absent card gives way to the best device that is here.
  return build_from_syntax(model, options,
                           {.device = runtime_.device,
                            .threads = runtime_.threads,
                            .specialize_repeated_shapes = false,
                            .check_overflow = false});
}

std::map<std::string, ActivationStatistics> Calibrator::measure(std::vector<WeightedLayer>& layers) const {
  std::map<std::string, std::vector<const WeightedLayer*>> readers;
  for (const WeightedLayer& layer : layers) {
    if (layer.is_chosen()) readers[layer.input].push_back(&layer);
    if (layer.is_chosen() && !layer.shortcut.empty()) readers[layer.shortcut].push_back(&layer);
  }
  std::map<std::string, ActivationStatistics> statistics;
  std::vector<std::string> names;
  ModelSyntax exposed = model_;
  exposed.graph.outputs.clear();
  for (const auto& [name, its_readers] : readers) {
    statistics.emplace(name, its_readers);
    names.push_back(name);
    exposed.graph.outputs.push_back({.name = name});
  }

  Context context(build(exposed, {.precision = Precision::kTf32}));
  const auto pass = [&](std::string_view stage, void (ActivationStatistics::*add)(const Tensor&)) {
    for (size_t sample = 0; sample < calibration_.sample_count; ++sample) {
      report(stage, sample, calibration_.sample_count);
      const NamedValues values = context.run(calibration_.read_sample(sample));
      parallel_for(std::ssize(names), 1, [&](int64_t begin, int64_t end) {
        for (const std::string& name : std::span(names).subspan(begin, end - begin)) {
          (statistics.at(name).*add)(values.at(name).tensor());
        }
      });
    }
  };
  pass("measuring ranges", &ActivationStatistics::add_extremes);
  for (auto& [name, each] : statistics) each.choose_smoothing();
  if (calibration_.ranges != RangeMethod::kMinMax) pass("making histograms", &ActivationStatistics::add_to_histogram);

  std::erase_if(statistics, [](const auto& entry) { return !entry.second.is_finite(); });
  for (WeightedLayer& layer : layers) {
    if (layer.is_chosen() && !statistics.contains(layer.input))
      layer.report.reason = "its input is not finite on the samples";
  }
  return statistics;
}

double Calibrator::error_of(const ModelSyntax& variant) {
  report("measuring the error", trials_++, 0);
  Context context(build(variant, trial_options_));
  std::map<std::string, double> squares;
  for (const auto& [sample, expected] : expected_) {
    const NamedValues outputs = context.run(calibration_.read_sample(sample));
    for (const auto& [name, value] : expected) squares[name] += std::pow(relative_error(outputs.at(name), value), 2);
  }
  double largest = 0;
  for (const auto& [name, sum] : squares) largest = std::max(largest, sum);
  return std::sqrt(largest / static_cast<double>(expected_.size()));
}

}  // namespace camshaft
