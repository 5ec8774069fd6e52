#include "tools/quantize/error_budget.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

namespace camshaft {
namespace {

/// Each takes two trials, and a trial builds and runs an engine.
constexpr int kMaxSplits = 16;

/// Layers that follow each other, with the error of quantizing them and no others.
struct Run {
  std::span<const size_t> layers;
  double error = 0;

  /// The squares of independent errors add up.
  double share_per_layer() const { return error * error / static_cast<double>(layers.size()); }
};

std::vector<WeightedLayer> keeping_wide(std::vector<WeightedLayer> layers, std::span<const Run> runs) {
  for (const Run& run : runs) {
    const std::string what =
        run.layers.size() == 1 ? "it" : fmt::format("it and the {} layers beside it", run.layers.size() - 1);
    for (const size_t i : run.layers) {
      layers[i].report.reason = fmt::format("quantizing only {} gives an error of {:.2g}", what, run.error);
    }
  }
  return layers;
}

/// Halves the run with the largest error, again and again, and returns the runs with the most harmful layers first.
std::vector<Run> rank_runs(const std::vector<WeightedLayer>& layers, const ErrorOfLayers& error_of, const Run& all) {
  const std::vector<WeightedLayer> all_wide = keeping_wide(layers, {&all, 1});
  const auto alone = [&](std::span<const size_t> some) {
    std::vector<WeightedLayer> tried = all_wide;
    for (const size_t i : some) tried[i].report.reason.clear();
    return Run{some, error_of(tried)};
  };
  std::vector<Run> runs{all};
  for (int split = 0; split < kMaxSplits; ++split) {
    const auto worst =
        std::ranges::max_element(runs, {}, [](const Run& run) { return run.layers.size() > 1 ? run.error : -1; });
    const std::span<const size_t> whole = worst->layers;
    if (whole.size() < 2) break;
    *worst = alone(whole.first(whole.size() / 2));
    runs.push_back(alone(whole.subspan(whole.size() / 2)));
  }
  std::ranges::stable_sort(runs, std::greater(), &Run::share_per_layer);
  return runs;
}

}  // namespace

double meet_error_budget(std::vector<WeightedLayer>& layers, const ErrorOfLayers& error_of, double error,
                         double max_error) {
  if (error <= max_error) return error;
  std::vector<size_t> chosen;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].is_chosen()) chosen.push_back(i);
  }
  const Run all{chosen, error};
  error = error_of(keeping_wide(layers, {&all, 1}));
  if (!(error <= max_error)) {
    throw Error(
        fmt::format("the error is {:.2g} even with no layer quantized, which is above {:.2g}", error, max_error),
        "allow a larger error, or keep in fp32 the nodes that an fp16 build from these samples keeps");
  }

  const std::vector<Run> runs = rank_runs(layers, error_of, all);
  size_t enough = runs.size();
  for (size_t too_few = 0; too_few + 1 < enough;) {
    const size_t middle = (too_few + enough) / 2;
    if (const double tried = error_of(keeping_wide(layers, std::span(runs).first(middle))); tried <= max_error) {
      enough = middle;
      error = tried;
    } else {
      too_few = middle;
    }
  }
  layers = keeping_wide(layers, std::span(runs).first(enough));
  return error;
}

}  // namespace camshaft
