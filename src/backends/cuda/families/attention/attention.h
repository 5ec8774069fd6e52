// What the attention families share.
#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

/// Defines read_bias(batch, head, query, key) and read_span(batch, head, query, number), and returns them as two
/// arguments, with nullptr for one that the node has no operand for.
std::string define_mask_readers(KernelWriter& kernel, const Node& attention);
/// Defines fetch(row, pack) and finish(row, pack, results, fetched). A row is one slice of one head of one query.
void define_attention_epilogue(KernelWriter& kernel, const Node& attention, int width);
/// The members of a Config that describe the scores.
std::string score_config(const Node& attention);
/// What the kernels multiply capped() by.
double kernel_scale(const Node& attention);
/// The values of a head are cut into this many slices, each of which fits a warp's registers.
int64_t value_slices(const Node& attention);

/// Of the kernels on mma.sync.
struct AttentionTiling {
  int64_t warps = 1;
  int64_t keys = 16;
  int64_t stages = 2;
};
std::string attention_config(const Node& attention, const AttentionTiling& tiling, const Target& target);
int64_t attention_shared_bytes(const Node& attention, const AttentionTiling& tiling);
/// Their queries, keys, values, sizes and scale.
std::string attention_arguments(const KernelWriter& kernel, const KernelGroup& group);

inline bool has_bias(const Node& attention) { return attention.operand_count() > 3; }
inline bool has_band(const Node& attention) { return attention.attributes().find("band") != nullptr; }
inline bool has_spans(const Node& attention) { return attention.operand_count() > 4 || has_band(attention); }

/// For Family::computes_operand and Family::reads_strided.
bool computes_bias(const Anchor& attention, int operand);
bool reads_heads(const Anchor& attention, int operand, const StridedView& view);
/// Only the general kernel rounds as a quantized model does.
bool is_unrounded_attention(const Anchor& anchor);

}  // namespace camshaft::cuda
