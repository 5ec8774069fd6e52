#pragma once

#include "ir/model.h"

namespace camshaft {

/// Enforces, in their order, the model's guards that the inputs' sizes decide. The error also gives shapes near the
/// inputs' own that pass them all, if a short search finds some.
void require_working_sizes(const Model& model, const Bindings& input_sizes);

}  // namespace camshaft
