#include <limits>

#include "onnx/operators/attention_parts.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// An input that is either [batch, heads, sequence, head size], or packed, with its head count in an attribute.
Value read_heads(const OnnxNode& node, int position, std::string_view head_count) {
  if (node.input(position).rank() == 3) return split_heads(node.input(position), node.positive_integer(head_count));
  return swap_sequence_and_heads(node.input_of_rank(position, 4));
}

/// Heads, laid out as the node's first input is.
Value write_heads(const OnnxNode& node, Value heads) {
  return node.input(0).rank() == 3 ? merge_heads(heads) : swap_sequence_and_heads(heads);
}

/// The new keys or values after the past ones, in the layout of a cache.
Value present_cache(const OnnxNode& node, int position, int past_position) {
  const Value fresh = swap_sequence_and_heads(read_heads(node, position, "kv_num_heads"));
  return node.has_input(past_position) ? concat({node.input(past_position), fresh}, 2) : fresh;
}

void apply_attention_mask(const OnnxNode& node, const Dim& keys, AttentionBuilder& attention) {
  Value mask = node.input(3);
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool && !is_float(mask.dtype())) mask = cast(mask, DType::kFloat32);
  // From opset 24 a short mask hides the remaining keys, where before it could only broadcast.
  if (mask.rank() > 0 && node.opset() >= 24) {
    node.require(less_equal(mask.dim(-1), keys), {.cause = "the mask is longer than the keys"});
    mask = resize_axis(mask, mask.rank() - 1, keys, is_bool ? 0 : -std::numeric_limits<double>::infinity());
  }
  is_bool ? attention.mask(mask) : attention.add_bias(mask);
}

void mask_by_position(const OnnxNode& node, Value q, Value k, AttentionBuilder& attention) {
  Graph& graph = node.graph();
  const Value lengths = node.has_input(6) ? along_axis(input_with_dims(node, 6, {q.dim(0)}), 0, 4) : Value();
  // The queries follow the past keys. In a cache that the model keeps itself, they are the last rows in use.
  const Value start = lengths && !node.has_input(4) ? lengths - dim_value(graph, q.dim(1))
                                                    : dim_value(graph, node.has_input(4) ? node.input(4).dim(2) : 0);
  const Value key = key_positions(k);
  const Value query = query_positions(q) + start;
  if (node.flag("is_causal")) attention.mask(less_equal(key, query));
  if (lengths) attention.mask(less(key, lengths));
  for (const auto& [name, distance] :
       {std::pair("left_window_size", query - key), {"right_window_size", key - query}}) {
    const int64_t window = node.integer(name, -1);
    if (window < -1) node.fail({.cause = fmt::format("the attribute \"{}\" must be -1 or more, not {}", name, window)});
    if (window >= 0) attention.mask(less_equal(distance, std::min(window, kMaxExtent)));
  }
}

Value attention_stage(const OnnxNode& node, const AttentionBuilder& attention) {
  switch (node.integer("qk_matmul_output_mode", 0)) {
    case 0: return attention.products();
    case 1: return attention.capped_products();
    case 2: return attention.scores();
    case 3: return attention.weights();
    default: node.fail({.cause = "qk_matmul_output_mode is not 0, 1, 2 or 3"});
  }
}

Values import_attention(const OnnxNode& node) {
  const DType dtype = node.input(0).dtype();
  const Value keys = present_cache(node, 1, 4);
  const Value values = present_cache(node, 2, 5);
  const Value k = swap_sequence_and_heads(keys);
  // Softmax is never computed in less than float32, so only a request for float64 changes anything.
  const bool wants_double = node.dtype("softmax_precision", dtype) == DType::kFloat64;
  const Value q = cast(read_heads(node, 0, "q_num_heads"), wants_double ? DType::kFloat64 : dtype);
  AttentionBuilder attention(node, q, k, swap_sequence_and_heads(values),
                             node.has_attribute("scale") ? std::optional(node.real("scale")) : std::nullopt,
                             node.real("softcap", 0));

  if (node.has_input(3)) apply_attention_mask(node, k.dim(1), attention);
  mask_by_position(node, q, k, attention);
  return {cast(write_heads(node, attention.output()), dtype), keys, values,
          node.wants_output(3) ? cast(attention_stage(node, attention), dtype) : Value()};
}

Values import_rotary_embedding(const OnnxNode& node) {
  const Value x = read_heads(node, 0, "num_heads");
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = (rotated > 0 ? rotated : x.dim(3)) / 2;
  const auto table = [&](int position) {
    const Value cache = node.input_of_rank(position, node.has_input(3) ? 2 : 3);
    node.require(less_equal(pairs, cache.dim(-1)),
                 {.cause = "a cache has fewer columns than there are pairs to rotate"});
    const Value columns = slice_axis(cache, -1, 0, pairs);
    return node.has_input(3) ? gather(columns, 0, {node.input_of_rank(3, 2)}) : columns;
  };
  return {write_heads(node, rotate_heads(x, table(1), table(2), node.flag("interleaved")))};
}

Values import_tensor_scatter(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value cache = node.input_of_min_rank(0, 2);
  const Value update = node.input_of_rank(1, cache.rank());
  const int axis = node.axis("axis", -2, cache.rank());
  if (axis == 0) node.fail({.cause = "the sequence axis is the batch axis"});
  Values indices;
  for (int leading = 0; leading <= axis; ++leading) {
    indices.push_back(positions_along(graph, (leading < axis ? cache : update).dim(leading), leading, axis + 1));
  }
  Value& position = indices.back();
  if (node.has_input(2)) position = position + along_axis(input_with_dims(node, 2, {cache.dim(0)}), 0, axis + 1);
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    position = mod(position, dim_value(graph, cache.dim(axis)));
  }
  node.require(less_equal(update.dim(axis), cache.dim(axis)), {.cause = "the update is longer than the cache"});
  return {scatter_distinct(cache, 0, indices, update)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Attention", .since = 23, .lower = import_attention},
    {.name = "RotaryEmbedding", .since = 23, .lower = import_rotary_embedding},
    {.name = "TensorScatter", .since = 24, .lower = import_tensor_scatter},
};

}  // namespace

OperatorTable attention_operators() { return kOperators; }

}  // namespace camshaft
