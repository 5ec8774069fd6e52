#pragma once

#include "ir/graph.h"

namespace camshaft {

/// A value that depends only on constants. Fails where ConstantEvaluator gives up, as it does on too large a result.
Tensor evaluate_constant(Value value);

}  // namespace camshaft
