#pragma once

#include <camshaft/engine.h>

#include <functional>
#include <string>

#include "onnx/syntax.h"
#include "provider_options.h"

namespace camshaft::ort {

/// Builds the engine for one part of a model, unless the options name a cache that holds it. Trouble with the cache is
/// only told to `warn`.
Engine load_or_build(const ModelSyntax& model, Device device, const ProviderOptions& options,
                     const std::function<void(const std::string&)>& warn);

}  // namespace camshaft::ort
