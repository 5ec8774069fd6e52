// Rewrites that suit only the CPU's kernels. Each is in the file of its name.
#pragma once

#include "ir/rewriter.h"

namespace camshaft::cpu {

/// Has a pool, or a convolution of few channels a group, work on a channels-first image where that saves transposes.
Rule keep_images_planar();
/// Makes a sub-pixel convolution of a transposed one with few filters, so that its phases fill a vector together.
Rule split_into_phases();

}  // namespace camshaft::cpu
