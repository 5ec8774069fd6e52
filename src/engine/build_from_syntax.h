#pragma once

#include <camshaft/engine.h>

#include "engine/plan_store.h"
#include "onnx/syntax.h"

namespace camshaft {

/// For a model that is in memory already, and may be too large to serialize. Its outputs have been chosen. What
/// `plans` hold is not made again.
Engine build_from_syntax(ModelSyntax model, const BuildOptions& build, const RuntimeOptions& runtime, Plans plans = {});

}  // namespace camshaft
