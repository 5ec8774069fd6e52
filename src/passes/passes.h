// The passes that pipeline.cpp puts in order. Each is in the file of its name, and enters regions.
#pragma once

#include "ir/rewriter.h"
#include "passes/node_patterns.h"

namespace camshaft {

// The rules of canonicalize().

/// Evaluates nodes whose operands are known at build time, unless the result would be much larger than its sources.
Rule fold_constants();
/// One spelling for each elementwise formula.
Rules simplify_arithmetic();
/// Shortens chains of reshapes, transposes, broadcasts, slices, pads, concats and gathers, and moves broadcasts last.
Rules simplify_indexing();

/// Applies `extra` along with the rules above, and merges duplicates, until nothing changes.
void canonicalize(Graph& graph, const Rules& extra = {});
/// Keeps one of each set of nodes that do the same work on the same operands. Returns whether it found any.
bool merge_duplicates(Graph& graph);

// Composites, from the primitives that exporters spell them with. These expect canonical graphs.

/// GELU, softmax and log-softmax.
void recover_activations(Graph& graph);
/// Layer, RMS and group normalization.
void recover_norms(Graph& graph);
void recover_attention(Graph& graph);
/// Finds products whose rows each gather their own weights, as in a mixture of experts.
void recover_experts(Graph& graph);

// Layout.

/// Where only one row of a result is read, as of a class token, computes only that row.
void hoist_slices(Graph& graph);
/// Moves transposes through the nodes that work in any axis order, so that those around convolutions meet and cancel.
void propagate_transposes(Graph& graph);
/// Moves reshapes after the maps that follow a convolution or matmul, so that these work in the product's own shape.
void sink_reshapes(Graph& graph);

// Convolutions and matmuls.

/// Folds pads, per-channel scales and shifts into products, leaving: product, one bias, residual, activation.
void fold_into_products(Graph& graph);
/// Joins matmuls of one input with constant weights, such as attention's three projections.
void merge_sibling_matmuls(Graph& graph);
/// A convolution that looks at one pixel is a matmul.
void convert_pointwise_convs(Graph& graph);

/// Stores in `storage` what is safe in it, and widens what is unsafe in the half type that the model gave it.
/// The `kept` nodes read and write float32.
void assign_precision(Graph& graph, DType storage, const NodePatterns& kept);

}  // namespace camshaft
