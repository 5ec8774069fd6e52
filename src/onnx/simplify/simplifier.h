// Standard ONNX in, smaller standard ONNX out. tools/checked_simplify.h adds the comparison with the original.
#pragma once

#include <camshaft/options.h>

#include <map>
#include <string>
#include <vector>

#include "onnx/syntax.h"

namespace camshaft {

struct SimplifyOptions {
  /// Shapes that the result's inputs are declared with, in place of their own.
  ShapeHint fixed_shapes;
  std::vector<std::string> dropped_outputs;
  /// Whether nodes whose results are known become initializers.
  bool fold_constants = true;
  /// Whether nodes that repeat others or change nothing are removed, and shape arithmetic is shortened.
  bool rewrite = true;
  /// Whether normalizations, scales and biases are merged into the weights before them.
  bool fuse = true;
  /// Whether an input that has an initializer stays an input, which a caller may override.
  bool keep_initializer_inputs = false;
  /// A result that is larger than the constants it comes from is folded only up to this size.
  int64_t max_folded_bytes = 1 << 20;
};

/// What became of one node.
struct NodeChange {
  std::string node;
  std::string op_type;
  bool is_removed = true;  ///< Otherwise it was rewritten.
  std::string reason;
};

/// Rewrites a model that was read with Reading::kToRewrite. Operators that the importer lacks are left as they are.
std::vector<NodeChange> simplify_model(ModelSyntax& model, const SimplifyOptions& options);

/// The nodes of each operator, in subgraphs too.
std::map<std::string, int64_t> count_operators(const GraphSyntax& graph);

}  // namespace camshaft
