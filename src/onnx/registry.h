#pragma once

#include <string_view>
#include <vector>

#include "onnx/onnx_node.h"

namespace camshaft {

/// The domain of a row that serves them all. TensorRT finds a plugin by its name alone, so exporters use any domain.
inline constexpr std::string_view kAnyDomain = "any";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// Each family is a file in operators/.
OperatorTable attention_operators();
OperatorTable cast_operators();
OperatorTable classical_operators();
OperatorTable control_flow_operators();
OperatorTable convolution_operators();
OperatorTable detection_operators();
OperatorTable elementwise_operators();
OperatorTable experimental_operators();
OperatorTable host_operators();
OperatorTable indexing_operators();
OperatorTable linear_model_operators();
OperatorTable loss_operators();
OperatorTable matrix_operators();
OperatorTable microsoft_attention_operators();
OperatorTable expert_operators();
OperatorTable microsoft_operators();
OperatorTable microsoft_quantized_operators();
OperatorTable normalization_operators();
OperatorTable packed_weight_operators();
OperatorTable patch_operators();
OperatorTable pooling_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable region_operators();
OperatorTable resize_operators();
OperatorTable sampling_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable shape_operators();
OperatorTable signal_operators();
OperatorTable slicing_operators();
OperatorTable source_operators();
OperatorTable training_operators();
OperatorTable tree_operators();

/// The row that serves `opset`, or null. A custom operator comes before ours of the same name.
const OnnxOperator* find_operator(std::string_view domain, std::string_view name, int opset);

}  // namespace camshaft
