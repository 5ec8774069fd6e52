// Attention for a decoder's few queries, which alone would leave most of the chip idle.
#include "backends/cuda/families/attention/attention.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// Each 16 rows read the keys again.
constexpr int64_t kMostRows = 64;
constexpr int64_t kMergeWarps = 4;

std::unique_ptr<Tactic> split_tactic(const Request& request, const Dim& rows, int64_t tile_keys, int64_t occupancy) {
  const KernelGroup& group = request.group;
  const Node& node = *group.anchor;
  const Value v = node.operand(2);
  const AttentionTiling tiling{.warps = 1, .keys = tile_keys, .stages = 2};
  const Dim items = v.dim(0) * v.dim(2) * ceil_div(rows, 16) * value_slices(node);
  const int64_t slice_size = v.dim(3).value() / value_slices(node);
  const Dim most_splits = Dim(request.target.multiprocessors * occupancy) / max(items, 1);
  const Dim splits = max(min(ceil_div(v.dim(1), tile_keys), most_splits), 1);
  const Dim result_rows = node.result().element_count() / slice_size;

  KernelWriter attend(group, request.target, "split_attention.cuh");
  attend.declare(attention_config(node, tiling, request.target));
  const std::string readers = define_mask_readers(attend, node);
  attend.statement(fmt::format("attend_to_split<Config, {}>({}, workspace, {});", storage_type_name(v.dtype()),
                               attention_arguments(attend, group), readers));

  KernelWriter merge(group, request.target, "split_attention.cuh");
  merge.declare(attention_config(node, tiling, request.target));
  define_attention_epilogue(merge, node, kPackElements);
  merge.statement(fmt::format("merge_splits<Config>({}, {}, workspace, fetch, finish);", merge.print(result_rows),
                              merge.print(splits)));

  const Grid attending{.function = attend.finish("split_attention", launch_bounds(32)),
                       .blocks_x = items,
                       .blocks_y = splits,
                       .threads = 32,
                       .shared_bytes = static_cast<int>(attention_shared_bytes(node, tiling)),
                       .condition = both(less_equal(rows, kMostRows), less(0, v.dim(1)))};
  const Grid merging{.function = merge.finish("merge_splits", launch_bounds(kMergeWarps * 32)),
                     .blocks_x = ceil_div(result_rows * (slice_size / kPackElements), kMergeWarps),
                     .threads = kMergeWarps * 32};
  return generated_tactic(fmt::format("split-attention {}_o{}", tile_keys, occupancy), group, {attending, merging},
                          result_rows * max(most_splits, 1) * (slice_size + 4) * 4);
}

void propose(const Request& request, Tactics& tactics) {
  constexpr int64_t kMostUnsplitKeys = 128;
  const Value q = request.group.anchor->operand(0);
  const Value k = request.group.anchor->operand(1);
  const Dim rows = q.dim(1) * (q.dim(2) / k.dim(2));
  if (q.dim(1) == k.dim(1) || provably_le(kMostRows + 1, rows) || provably_le(k.dim(1), kMostUnsplitKeys)) return;
  const int64_t head_bytes = std::max(q.dim(3).value(), request.group.anchor->result().dim(3).value()) *
                             static_cast<int64_t>(size_of(q.dtype()));
  const int64_t tile_keys = head_bytes <= 128 ? 64 : head_bytes <= 256 ? 32 : 16;
  tactics.push_back(split_tactic(request, rows, tile_keys, 5));
  if (symbols_of(request.group).empty() && tile_keys > 16)
    tactics.push_back(split_tactic(request, rows, tile_keys / 2, 10));
  if (symbols_of(request.group).empty()) tactics.push_back(split_tactic(request, rows, tile_keys, 4));
}

}  // namespace

extern const Family kSplitAttentionFamily{
    .name = "split-attention",
    .supports = is_unrounded_attention,
    .propose = propose,
    .computes_operand = computes_bias,
    .reads_strided = reads_heads,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
