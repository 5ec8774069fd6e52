#pragma once

#include <camshaft/options.h>

#include <functional>

#include "ir/rewriter.h"

namespace camshaft {

struct OptimizeOptions {
  /// float16 or bfloat16 to store activations and weights in that type where it is safe, or float32 to narrow nothing.
  DType storage = DType::kFloat32;
  /// ONNX nodes whose operands and results stay in float32, as NodePatterns reads them.
  std::span<const std::string> keep_fp32 = {};
  WeightFormat weights = WeightFormat::kFloat;
};

/// Turns an imported graph into the portable form that engine files hold. Parameters and results keep their types.
void optimize(Graph& graph, const OptimizeOptions& options);

/// The cheap clean-ups alone: canonical forms, constant folding, merged duplicates and no dead nodes. It keeps the
/// storage types, so it suits a portable graph that has been specialized to a shape or rewritten by a back end.
void simplify(Graph& graph);

/// Expands composites, in regions too, until only those that `is_claimed` accepts remain.
void expand_composites(Graph& graph, const std::function<bool(const Node&)>& is_claimed);

/// Makes a tree of each concat that has more parts. simplify() would undo it.
Rule split_long_concats(int most_parts);
/// Makes a concat of slices of a gather along the last axis at a few runs of constant positions, which can be copied.
Rule gather_as_runs();

}  // namespace camshaft
