// The text in which TensorRT keeps a calibration: a header, and then "tensor: 3c010204" for each symmetric int8 scale.
// Camshaft's own ranges are finer, so it adds lines of the same form, whose names end in "@" and a word.
#pragma once

#include <set>

#include "tools/quantize/qdq_nodes.h"

namespace camshaft {

struct CalibrationCache {
  ActivationRanges ranges;
  std::set<std::string> wide_layers;
};

/// An empty text has no ranges.
CalibrationCache parse_calibration_cache(std::string_view text);
std::string calibration_cache_of(std::span<const WeightedLayer> layers, const ActivationRanges& ranges);
/// The cache for tensors that reach these magnitudes.
std::string calibration_cache_of(const std::map<std::string, float>& magnitudes);

}  // namespace camshaft
