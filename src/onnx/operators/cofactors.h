// Determinants and inverses of small matrices, as formulas in their elements. The matrices are the last two axes.
#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Whether square matrices of this size are small enough.
bool suits_cofactors(const Dim& size);
Value determinant_by_cofactors(Value matrices);
Value inverse_by_cofactors(Value matrices);

}  // namespace camshaft
