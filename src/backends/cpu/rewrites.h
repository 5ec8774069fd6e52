// Rewrites that suit only the CPU's kernels. Each is in the file of its name.
#pragma once

#include "ir/rewriter.h"

namespace camshaft::cpu {

/// Has a pool, or a convolution of few channels a group, work on a channels-first image where that saves transposes.
Rule keep_images_planar();
/// Finds a tensor's minimum and maximum in one pass, as dynamic quantization needs them. They become the two results of
/// a kMoments, which has no other use on a CPU. No pass knows that, so only grouping may follow.
Rule join_extremes();
/// Makes a sub-pixel convolution of a transposed one with few filters, so that its phases fill a vector together.
Rule split_into_phases();

}  // namespace camshaft::cpu
