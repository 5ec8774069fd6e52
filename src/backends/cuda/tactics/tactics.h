// The tactics for each kind of group. Each function appends its own, likeliest first. A group's last tactic is its
// general path: it runs every shape, and the others are checked against it.
#pragma once

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// All of them. The group and target outlive the tactics.
Tactics propose_tactics(const KernelGroup& group, const Target& target);

void propose_loops(const KernelGroup& group, const Target& target, Tactics& tactics);
/// For reduce and moments.
void propose_reductions(const KernelGroup& group, const Target& target, Tactics& tactics);
/// For softmax over the last axis, and normalize.
void propose_row_kernels(const KernelGroup& group, const Target& target, Tactics& tactics);
/// For pools and depthwise convolutions.
void propose_windows(const KernelGroup& group, const Target& target, Tactics& tactics);
void propose_depthwise(const KernelGroup& group, const Target& target, Tactics& tactics);
void propose_attention(const KernelGroup& group, const Target& target, Tactics& tactics);
/// For scatter, prefix, sort, nonzero and nms.
void propose_irregular(const KernelGroup& group, const Target& target, Tactics& tactics);

// For matmul and conv.
void propose_hopper(const KernelGroup& group, const Target& target, Tactics& tactics);
void propose_cublas(const KernelGroup& group, const Target& target, Tactics& tactics);
void propose_cudnn(const KernelGroup& group, const Target& target, Tactics& tactics);
void propose_tiled_product(const KernelGroup& group, const Target& target, Tactics& tactics);

/// Whether each output channel reads only the input channel of its own number.
bool is_depthwise(const Node& conv);
/// Whether the group computes its matmul's first operand, which is otherwise a view of an input.
bool computes_left_operand(const KernelGroup& group);
/// Whether propose_hopper's kernels are likely to gain by computing this matmul's first operand as they read it.
bool hopper_takes_prologue(const Node& matmul, const Target& target);
/// Whether they can work out `summary` as they store the anchor's result.
bool hopper_takes_summary(const Node& anchor, const Node& summary, const Target& target);
/// The same for propose_depthwise's, which take the mean of each image and channel.
bool depthwise_takes_summary(const Node& anchor, const Node& summary);
/// Whether propose_attention has a kernel for this node.
bool can_fuse_attention(const Node& attention, const Target& target);

// The libraries' versions and paths. Each fails with what to install.
std::string describe_cublas();
std::string describe_cudnn();

}  // namespace camshaft::cuda
