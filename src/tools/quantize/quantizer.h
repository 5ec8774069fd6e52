// The functions of camshaft/quantize.h, for a model from any source.
#pragma once

#include <camshaft/quantize.h>

#include "tools/model_source.h"

namespace camshaft {

QuantizationReport quantize_model(const ModelSource& source, const std::string& output_path, const BuildOptions& build,
                                  const Calibration& calibration, const RuntimeOptions& runtime);
CalibratedEngine build_calibrated(const ModelSource& source, const BuildOptions& build, const Calibration& calibration,
                                  const RuntimeOptions& runtime);

}  // namespace camshaft
