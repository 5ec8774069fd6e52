#pragma once

#include "backends/cuda/target.h"
#include "ir/rewriter.h"

namespace camshaft::cuda::hopper {

/// Narrow groups of a convolution are merged, with zeros between them, to the width that the kernel runs best.
Outcome merge_narrow_groups(Rewriter& rewriter, Value root, const Target& target);

}  // namespace camshaft::cuda::hopper
