// Layers that a program pins to a precision, as the nodes for the build to keep in fp32.
#pragma once

#include <camshaft/options.h>

#include <set>

#include "ir/model.h"

namespace camshaft::tensorrt {

/// A layer that is pinned to another float type than the engine's runs in fp32, which holds them all.
bool needs_fp32(DType pinned, Precision precision);

/// Those of the nodes that the model computes, with the nodes of the functions that they call.
std::vector<std::string> nodes_to_keep(const Model& model, const std::set<std::string>& pinned);

}  // namespace camshaft::tensorrt
