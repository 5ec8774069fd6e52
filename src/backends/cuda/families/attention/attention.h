// What the attention tactics share.
#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"

namespace camshaft::cuda {

/// Defines the lambda that gives the bias at (batch, head, query, key), and returns its name, or "nullptr" without one.
std::string define_bias_reader(KernelWriter& kernel, const Node& attention);

void propose_hopper_attention(const KernelGroup& group, const Target& target, Tactics& tactics);

}  // namespace camshaft::cuda
