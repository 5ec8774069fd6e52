#pragma once

#include <camshaft/quantize.h>

#include "tensorrt/assemble.h"
#include "tensorrt/build.h"

namespace camshaft::tensorrt {

/// build_calibrated() for a model in memory, of any size.
CalibratedEngine build_calibrated(const ModelSyntax& model, const BuildOptions& build, const Calibration& calibration,
                                  const RuntimeOptions& runtime);

/// Builds a float model in int8, from the calibrator's batches or cache and the tensors' dynamic ranges. Nothing if
/// there are none of those.
std::optional<Engine> calibrate(const Assembly& assembly, const BuildSettings& settings, bool has_implicit_batch,
                                const BuildOptions& build, const RuntimeOptions& runtime);

}  // namespace camshaft::tensorrt
