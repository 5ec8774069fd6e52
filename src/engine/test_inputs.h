#pragma once

#include <camshaft/engine.h>

#include <vector>

#include "ir/model.h"

namespace camshaft {

/// Up to three sets of small shapes that the engine accepts. Fails if it finds none.
std::vector<ShapeHint> accepted_shapes(const Engine& engine);

/// Makes up inputs that exercise `model`: ids that range over their table, and masks of ones followed by zeros. There
/// is a set for each of `shapes`, and if there are none and sizes vary, for a few sizes that the engine accepts.
/// Every set holds the `given` values.
std::vector<std::vector<IoValue>> make_test_inputs(const Model& model, const Engine& engine,
                                                   std::vector<ShapeHint> shapes, const NamedValues& given);

}  // namespace camshaft
