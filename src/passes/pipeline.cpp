#include "passes/pipeline.h"

#include "passes/passes.h"
#include "passes/quantize_weights.h"
#include "passes/vectorize_loops.h"

namespace camshaft {

void optimize(Graph& graph, const OptimizeOptions& options) {
  canonicalize(graph);
  if (vectorize_loops(graph)) canonicalize(graph);
  quantize_weights(graph, options.weights, NodePatterns(options.keep_fp32));

  recover_activations(graph);
  recover_norms(graph);
  recover_attention(graph);
  recover_experts(graph);
  canonicalize(graph);

  hoist_slices(graph);
  propagate_transposes(graph);
  sink_reshapes(graph);
  fold_into_products(graph);
  merge_sibling_matmuls(graph);
  convert_pointwise_convs(graph);
  sink_reshapes(graph);
  canonicalize(graph);

  assign_precision(graph, options.storage, NodePatterns(options.keep_fp32));
  canonicalize(graph);
}

void simplify(Graph& graph) { canonicalize(graph); }

}  // namespace camshaft
