// Weights that stay quantized are a dequantize of constants. These give them the rewrites that float constants get.
#pragma once

#include "ir/rewriter.h"

namespace camshaft {

/// A dequantize or dequantize_blocks of constants.
bool is_quantized_weights(Value value);
/// Whether two matrices of weights, float or quantized, have forms that joined_rows() can put together.
bool can_join_rows(Value a, Value b);
Value joined_rows(const Values& matrices);

/// Re-indexes the levels rather than the floats, so that a product's operand is the dequantize itself.
Rules simplify_quantized_weights();

}  // namespace camshaft
