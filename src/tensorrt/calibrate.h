#pragma once

#include "tensorrt/assemble.h"
#include "tensorrt/build.h"

namespace camshaft::tensorrt {

/// Builds a float model in int8, from the calibrator's batches or cache and the tensors' dynamic ranges. Nothing if
/// there are none of those.
std::optional<Engine> calibrate(const Assembly& assembly, const BuildSettings& settings, bool has_implicit_batch,
                                const BuildOptions& build, const RuntimeOptions& runtime);

}  // namespace camshaft::tensorrt
