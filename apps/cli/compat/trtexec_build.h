#pragma once

#include <camshaft/engine.h>

#include "compat/trtexec_flags.h"

namespace camshaft::cli::trtexec {

/// Builds the model of --onnx.
Engine build_engine(const Flags& flags, RuntimeOptions runtime);

}  // namespace camshaft::cli::trtexec
