// Holds an ONNX model to the limits of base/limits.h.
#pragma once

#include <camshaft/error.h>

#include <string_view>

#include "onnx/syntax.h"

namespace camshaft {

Error too_many_nodes();
Error nested_too_deep();
/// Fails if the tensor called `name` has too many axes.
void check_rank(std::string_view name, size_t rank);

/// Fails if the model would be too large, too deep or endless with its functions inlined, without inlining them.
void check_inlined_size(const ModelSyntax& model);

}  // namespace camshaft
