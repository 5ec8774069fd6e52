#pragma once

#include "onnx/onnx_node.h"

namespace camshaft {

/// The row that serves an operator which the user has registered, or null.
const OnnxOperator* custom_operator_row(std::string_view domain, std::string_view name);

}  // namespace camshaft
