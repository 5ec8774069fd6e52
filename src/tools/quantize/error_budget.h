#pragma once

#include <functional>

#include "tools/quantize/layers.h"

namespace camshaft {

/// Gives the error of the model with the chosen layers quantized.
using ErrorOfLayers = std::function<double(std::span<const WeightedLayer>)>;

/// Gives reasons to as few of the chosen layers as it finds will bring the error from `error` to within `max_error`,
/// and returns the error then. Fails if none would.
double meet_error_budget(std::vector<WeightedLayer>& layers, const ErrorOfLayers& error_of, double error,
                         double max_error);

}  // namespace camshaft
