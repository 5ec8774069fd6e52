#pragma once

#include <camshaft/options.h>

#include "ir/model.h"

namespace camshaft {

/// The options' state, with the pairs that they ask to have found. Fails unless each pair fits the model.
std::map<std::string, std::string> checked_state(const Model& model, const BuildOptions& options);

}  // namespace camshaft
