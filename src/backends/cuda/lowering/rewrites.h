// Rewrites for the GPU. Most reshape products for the tensor cores, which take channels in packs and want many of them.
#pragma once

#include "backends/cuda/target.h"
#include "ir/rewriter.h"

namespace camshaft::cuda {

// sub_pixel.cpp: a smaller convolution with a set of output channels for each phase, and then depth-to-space.

/// For a convolution of a nearest-neighbour enlargement.
Outcome fold_upsampling_into_conv(Rewriter& rewriter, Value root);
/// For a transposed convolution whose window is whole strides.
Outcome split_transposed_into_phases(Rewriter& rewriter, Value root);

// gated_layers.cpp

/// Two matmuls of one operand, or the halves of one, that meet in a product become one with their columns in turn.
Outcome interleave_gated_layer(Rewriter& rewriter, Value root);

// row_shuffles.cpp

/// A concat of slices of one tensor, as torch.roll is exported, becomes a gather, which reads it only once.
Outcome gather_rolled_rows(Rewriter& rewriter, Value root);
/// A norm's kernel can read its rows in any order, but writes them in their own.
Outcome shuffle_rows_before_norm(Rewriter& rewriter, Value root);

// few_channels.cpp

/// A convolution of a few channels whose windows tile the image, as in a patch embedding, becomes a GEMM.
Outcome flatten_patches(Rewriter& rewriter, Value root);
/// Any other convolution of a few channels runs on the space-to-depth form of its input and its output.
Outcome widen_thin_input(Rewriter& rewriter, Value root);
/// A convolution into a few channels makes the space-to-depth form of its output.
Outcome widen_thin_output(Rewriter& rewriter, Value root, const Target& target);
/// The same for a pointwise convolution, whose weights become block-diagonal.
Outcome join_thin_pixels(Rewriter& rewriter, Value root);
/// Both sides of a product get whole packs of channels.
Outcome pad_channels(Rewriter& rewriter, Value root, const Target& target);

}  // namespace camshaft::cuda
