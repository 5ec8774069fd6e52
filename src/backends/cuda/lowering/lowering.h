#pragma once

#include "backends/cuda/target.h"
#include "ir/rewriter.h"

namespace camshaft::cuda {

void lower_for_cuda(Graph& graph, const Target& target);

// Rewrites that reshape products for the tensor cores, which take channels in eights and want many of them.

/// A convolution of a nearest-neighbour enlargement becomes a smaller one of the original, with a set of output
/// channels for each phase.
Outcome fold_upsampling_into_conv(Rewriter& rewriter, Value root);
/// A convolution of a few channels whose windows tile the image, as in a patch embedding, takes each as one pixel.
Outcome flatten_patches(Rewriter& rewriter, Value root);
/// Any other convolution of a few channels takes neighbouring pixels as further channels, on both sides.
Outcome widen_thin_input(Rewriter& rewriter, Value root);
/// A convolution into a few channels makes a block of pixels at once.
Outcome widen_thin_output(Rewriter& rewriter, Value root, const Target& target);
/// Narrow groups of a convolution are merged, with zeros between them, to the width that the Hopper kernel runs best.
Outcome merge_narrow_groups(Rewriter& rewriter, Value root, const Target& target);
/// A transposed convolution whose window is whole strides becomes a plain one, with a set of output channels for each
/// phase.
Outcome split_transposed_into_phases(Rewriter& rewriter, Value root);
Outcome pad_channels(Rewriter& rewriter, Value root);

}  // namespace camshaft::cuda
