// What the attention families share.
#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

/// Defines the lambda that gives the bias at (batch, head, query, key), and returns its name, or "nullptr" without one.
std::string define_bias_reader(KernelWriter& kernel, const Node& attention);

/// For Family::computes_operand and Family::reads_strided.
bool computes_bias(const Anchor& attention, int operand);
bool reads_heads(const Anchor& attention, int operand, const StridedView& view);

}  // namespace camshaft::cuda
