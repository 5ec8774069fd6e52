// What the models of ai.onnx.ml have in common. Scores are [rows, classes or targets].
#pragma once

#include <string_view>

#include "onnx/onnx_node.h"

namespace camshaft {

/// Input 0 as [rows, features]. A vector is one row.
Value feature_rows(const OnnxNode& node, DType dtype);

enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxOfNonZero, kProbit };
/// The one that the attribute post_transform names.
PostTransform post_transform_of(const OnnxNode& node);
Value post_transform(Value scores, PostTransform transform);

/// The attribute classlabels_strings, or else the one that holds integers.
Value class_labels(const OnnxNode& node, std::string_view integers_name);
/// The label of each row's first largest score.
Value best_labels(Value labels, Value scores);
/// Scores for two classes from that of the second, which is a probability or else a margin about zero.
Value both_classes(Value second, bool is_probability);

}  // namespace camshaft
