// What the attention families share.
#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

/// Defines four lambdas, and returns them as arguments, with nullptr for one that the node has no operand for:
/// read_bias(batch, head, query, key), read_span(batch, head, query, number), and an epilogue's fetch(row, pack) and
/// finish(row, pack, results, fetched). A row is one head of one query, and a pack has `width` elements.
std::string define_attention_lambdas(KernelWriter& kernel, const Node& attention, int width);
inline bool has_bias(const Node& attention) { return attention.operand_count() > 3; }
inline bool has_spans(const Node& attention) { return attention.operand_count() > 4; }

/// For Family::computes_operand and Family::reads_strided.
bool computes_bias(const Anchor& attention, int operand);
bool reads_heads(const Anchor& attention, int operand, const StridedView& view);

}  // namespace camshaft::cuda
