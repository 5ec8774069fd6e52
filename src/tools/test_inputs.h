#pragma once

#include <vector>

#include "tools/model_source.h"

namespace camshaft {

/// Makes up inputs that exercise `model`: ids that range over their table, and masks of ones followed by zeros. There
/// is a set for each of `shapes`, and if there are none and sizes vary, for a few sizes that the engine accepts.
/// Every set holds the `given` values.
std::vector<InputSet> make_test_inputs(const Model& model, const Engine& engine, std::vector<ShapeHint> shapes,
                                       const NamedValues& given);

}  // namespace camshaft
