#pragma once

#include <string_view>
#include <vector>

#include "onnx/onnx_node.h"

namespace camshaft {

// Each family is a file in operators/.
OperatorTable attention_operators();
OperatorTable cast_operators();
OperatorTable classical_operators();
OperatorTable control_flow_operators();
OperatorTable convolution_operators();
OperatorTable detection_operators();
OperatorTable elementwise_operators();
OperatorTable host_operators();
OperatorTable indexing_operators();
OperatorTable loss_operators();
OperatorTable matrix_operators();
OperatorTable microsoft_attention_operators();
OperatorTable microsoft_operators();
OperatorTable normalization_operators();
OperatorTable patch_operators();
OperatorTable pooling_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable resize_operators();
OperatorTable sampling_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable shape_operators();
OperatorTable signal_operators();
OperatorTable slicing_operators();
OperatorTable source_operators();
OperatorTable training_operators();

/// The row that serves `opset`, or null. A custom operator comes before ours of the same name.
const OnnxOperator* find_operator(std::string_view domain, std::string_view name, int opset);

}  // namespace camshaft
