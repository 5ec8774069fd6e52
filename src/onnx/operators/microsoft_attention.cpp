// The attention operators of ONNX Runtime's com.microsoft domain.
#include <cmath>

#include "ir/composites.h"
#include "onnx/operators/attention_parts.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

struct Heads {
  Value q;
  Value k;
  Value v;
};

std::optional<double> scale_of(const OnnxNode& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

void refuse_if(const OnnxNode& node, bool is_used, std::string_view feature) {
  if (!is_used) return;
  node.fail({.cause = fmt::format("{} is not supported", feature), .remedy = "export the model without it"});
}

Value integer_input(const OnnxNode& node, int position) { return cast(node.input(position), DType::kInt64); }

/// Cuts the last axis of [batch, sequence, q | k | v] into parts of the given widths.
Heads split_packed(const OnnxNode& node, Value packed, const Dims& widths, int64_t q_heads, int64_t kv_heads) {
  node.require(equal(packed.dim(2), widths[0] + widths[1] + widths[2]),
               {.cause = "the packed queries, keys and values do not have the width that the attributes imply"});
  return {split_heads(slice_axis(packed, 2, 0, widths[0]), q_heads),
          split_heads(slice_axis(packed, 2, widths[0], widths[1]), kv_heads),
          split_heads(slice_axis(packed, 2, widths[0] + widths[1], widths[2]), kv_heads)};
}

/// A cache, and the keys or values that attention reads from it.
struct Cache {
  Value present;
  Value heads;

  /// With a `filled` length, `past` is a buffer that the new rows are written into. Otherwise it grows. It may be null.
  Cache(Value past, Value fresh, const std::optional<Dim>& filled) : present(swap_sequence_and_heads(fresh)) {
    if (past && filled) {
      const Dim length = *filled + fresh.dim(1);
      past.graph().require(less_equal(length, past.dim(2)),
                           {.cause = "the cache has no room for the new tokens", .remedy = "give a longer cache"});
      const Value rows = iota(past.graph(), fresh.dim(1)) + dim_value(past.graph(), *filled);
      present = scatter(past, 2, {rows}, present, Combiner::kReplace);
      heads = swap_sequence_and_heads(slice_axis(present, 2, 0, length));
    } else {
      if (past) present = concat({past, present}, 2);
      heads = swap_sequence_and_heads(present);
    }
  }
};

/// Which keys a padding mask allows: its forms differ in rank and length.
Value allowed_by_padding(const OnnxNode& node, int position, Value q, Value k) {
  const Value mask = integer_input(node, position);
  const Dim batch = q.dim(0);
  if (mask.rank() == 1) {  // Each sequence's end, then perhaps each one's start.
    node.require(less_equal(batch, mask.dim(0)), {.cause = "the mask has fewer lengths than there are sequences"});
    const Value before_end = less(key_positions(k), along_axis(slice_axis(mask, 0, 0, batch), 0, 4));
    if (provably_equal(mask.dim(0), batch)) return before_end;
    const Dim has_starts = equal(mask.dim(0), batch * 2);
    const Value starts = slice_axis(mask, 0, has_starts * batch, batch) * dim_value(node.graph(), has_starts);
    return before_end & less_equal(along_axis(starts, 0, 4), key_positions(k));
  }
  if (mask.rank() == 2) return less(0, unsqueeze(unsqueeze(mask, 1), 1));
  if (mask.rank() == 3) return less(0, unsqueeze(mask, 1));
  const Dims dims = node.input_of_rank(position, 4).dims();  // A square for the longest sequence.
  node.require(both(less_equal(q.dim(1), k.dim(1)), less_equal(k.dim(1), min(dims[2], dims[3]))),
               {.cause = "the mask is smaller than the sequence"});
  return less(0, slice(mask, {0, 0, k.dim(1) - q.dim(1), 0}, {dims[0], dims[1], q.dim(1), k.dim(1)}, Ints(4, 1)));
}

/// Attention with the masks that Attention and MultiHeadAttention share.
AttentionBuilder masked_attention(const OnnxNode& node, const Heads& heads, const Dim& past, int mask_position) {
  constexpr int kBiasPosition = 5;
  AttentionBuilder attention(node, heads.q, heads.k, heads.v, scale_of(node));
  if (node.has_input(mask_position)) {
    attention.penalize(allowed_by_padding(node, mask_position, heads.q, heads.k),
                       node.real("mask_filter_value", -10000));
  }
  if (node.has_input(kBiasPosition)) attention.add_bias(node.input(kBiasPosition));
  if (node.flag("unidirectional")) {
    // A single query sees every key.
    const Dim reach = select(equal(heads.q.dim(1), 1), heads.k.dim(1), past);
    attention.mask(less_equal(key_positions(heads.k), query_positions(heads.q) + dim_value(node.graph(), reach)));
  }
  return attention;
}

/// GPT-NeoX's rotation, for which Attention takes no tables.
Value rotate_by_position(const OnnxNode& node, Value x, const Dim& first_position) {
  Graph& graph = node.graph();
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = (given > 0 ? given : x.dim(3)) / 2;
  const DType dtype = compute_type(x.dtype());
  const Value frequencies = pow(10000.0, -cast(iota(graph, pairs), dtype) / number_of(graph, pairs, dtype));
  const Value angles =
      (positions_along(graph, x.dim(1), 1, 3, dtype) + number_of(graph, first_position, dtype)) * frequencies;
  return rotate_heads(x, cos(angles), sin(angles), false);
}

Values import_attention(const OnnxNode& node) {
  const int64_t head_count = node.positive_integer("num_heads");
  Value packed = matmul(node.input_of_rank(0, 3), node.input_of_rank(1, 2));
  if (node.has_input(2)) packed = packed + input_with_dims(node, 2, {packed.dim(2)});
  const Ints sizes = node.ints("qkv_hidden_sizes", {});
  if (!sizes.empty() && (sizes.size() != 3 || std::ranges::min(sizes) < 1)) {
    node.fail({.cause = "qkv_hidden_sizes is not three positive numbers"});
  }
  Heads heads =
      split_packed(node, packed, sizes.empty() ? Dims(3, packed.dim(2) / 3) : to_dims(sizes), head_count, head_count);

  Value past;
  std::optional<Dim> filled;
  if (node.has_input(4)) {
    past = input_with_dims(node, 4, {2, packed.dim(0), head_count, node.input_dims<5>(4)[3], heads.k.dim(3)});
    if (node.flag("past_present_share_buffer")) filled = node.input_as_dim(6, {0, kMaxExtent});
  }
  const Dim past_length = filled.value_or(past ? past.dim(3) : 0);
  if (node.flag("do_rotary")) {
    heads.q = rotate_by_position(node, heads.q, past_length);
    heads.k = rotate_by_position(node, heads.k, past_length);
  }
  const Cache keys(past ? pick(past, 0, 0) : past, heads.k, filled);
  const Cache values(past ? pick(past, 0, 1) : past, heads.v, filled);
  return {merge_heads(masked_attention(node, {heads.q, keys.heads, values.heads}, past_length, 3).output()),
          node.wants_output(1) ? stack({keys.present, values.present}, 0) : Value()};
}

/// MultiHeadAttention's first three inputs, which may be packed together, or already be in the layout of a cache.
Heads read_multi_head_inputs(const OnnxNode& node) {
  const int64_t count = node.positive_integer("num_heads");
  const auto unpack = [&](int position, int64_t parts, int part) {
    const auto dims = node.input_dims<5>(position);
    return pick(input_with_dims(node, position, {dims[0], dims[1], count, parts, dims[4]}), 3, part);
  };
  const auto read = [&](int position) {
    const Value x = node.input(position);
    return x.rank() == 4 ? swap_sequence_and_heads(x) : split_heads(node.input_of_rank(position, 3), count);
  };
  Heads heads = !node.has_input(1)   ? Heads{unpack(0, 3, 0), unpack(0, 3, 1), unpack(0, 3, 2)}
                : !node.has_input(2) ? Heads{read(0), unpack(1, 2, 0), unpack(1, 2, 1)}
                                     : Heads{read(0), read(1), read(2)};
  if (!node.has_input(3)) return heads;

  const Dims widths{heads.q.dim(3) * count, heads.k.dim(3) * count, heads.v.dim(3) * count};
  const Heads bias = split_packed(node, along_axis(node.input(3), 2, 3), widths, count, count);
  // Keys and values that come from a cache have had their bias.
  if (node.has_input(1) && node.input(1).rank() == 4) return {heads.q + bias.q, heads.k, heads.v};
  return {heads.q + bias.q, heads.k + bias.k, heads.v + bias.v};
}

Values import_multi_head_attention(const OnnxNode& node) {
  refuse_if(node, node.has_input(9), "beam search through cache_indirection");
  const Heads heads = read_multi_head_inputs(node);
  const auto past = [&](int position) { return node.has_input(position) ? node.input_of_rank(position, 4) : Value(); };
  std::optional<Dim> filled;
  if (node.has_input(8)) filled = node.input_as_dim(8, {0, kMaxExtent});
  const Cache keys(past(6), heads.k, filled);
  const Cache values(past(7), heads.v, filled);
  const AttentionBuilder attention =
      masked_attention(node, {heads.q, keys.heads, values.heads}, keys.heads.dim(1) - heads.k.dim(1), 4);
  return {merge_heads(attention.output()), keys.present, values.present,
          node.wants_output(3) ? stored_like(attention.scores(), heads.q) : Value()};
}

/// `positions` are [batch or 1, sequence]. The cosine and sine caches are the two inputs from `first_cache` on.
Value rotate_by_caches(const OnnxNode& node, Value x, Value positions, int first_cache, const Dim& pairs,
                       bool interleaved) {
  const auto rows = [&](int position) {
    const Value cache = node.input_of_rank(position, 2);
    node.require(less_equal(pairs, cache.dim(1)),
                 {.cause = "a cache has fewer columns than there are pairs to rotate"});
    return gather(slice_axis(cache, 1, 0, pairs), 0, {positions});
  };
  return rotate_heads(x, rows(first_cache), rows(first_cache + 1), interleaved);
}

Values import_rotary_embedding(const OnnxNode& node) {
  refuse_if(node, node.flag("is_packed_batching"), "packed batching");
  const Value input = node.input(0);
  const Dim width = node.input_dims<2>(2)[1];
  const int64_t head_count = node.integer("num_heads", 0);
  const Value x = input.rank() == 3 ? split_heads(input, head_count > 0 ? head_count : input.dim(2) / max(width * 2, 1))
                                    : swap_sequence_and_heads(node.input_of_rank(0, 4));
  const Value positions = node.input(1).rank() == 2 ? node.input(1)
                                                    : cast(node.scalar_input(1), DType::kInt64) +
                                                          positions_along(node.graph(), x.dim(1), 1, 2);
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const Value y = rotate_by_caches(node, x, positions, 2, rotated > 0 ? rotated / 2 : width, node.flag("interleaved"));
  return {input.rank() == 3 ? merge_heads(y) : swap_sequence_and_heads(y)};
}

/// GroupQueryAttention, in which each sequence of the batch has filled its own share of the cache.
class GroupQuery {
 public:
  explicit GroupQuery(const OnnxNode& node) : node_(node), total_(node.input_as_dim(kTotalLength, {0, kMaxExtent})) {
    refuse_if(node, node.has_input(kKeyScale), "a quantized cache");
    refuse_if(node, node.flag("sliding_window_cache"), "sliding_window_cache");
    refuse_if(node, node.has_input(kQueryLengths), "the query_seqlens input");
    const auto [batch, fresh, width] = node.input_dims<3>(0);
    lengths_ = reshape(integer_input(node, kLastPositions), {batch, 1, 1, 1}) + 1;
    // A first prompt starts at 0 however much of it is padding. Later tokens end at their sequence's length.
    starts_ =
        max(lengths_ - dim_value(node.graph(), fresh), 0) * dim_value(node.graph(), negation(equal(fresh, total_)));
  }

  Values lower() const {
    const Heads heads = read_heads();
    const Value q = prepared(heads.q, kQueryNorm, "q_norm_epsilon");
    const Value keys = present(kPastKey, prepared(heads.k, kKeyNorm, "k_norm_epsilon"));
    const Value values = present(kPastValue, heads.v);
    const Value k = swap_sequence_and_heads(slice_axis(keys, 2, 0, total_));
    AttentionBuilder attention(node_, q, k, swap_sequence_and_heads(slice_axis(values, 2, 0, total_)), scale_of(node_),
                               node_.real("softcap", 0));
    if (node_.has_input(kBias)) attention.add_bias(resize_axis(node_.input_of_rank(kBias, 4), 3, total_, 0.0));
    attention.mask(allowed(query_positions(q) + starts_, key_positions(k)));
    if (node_.has_input(kSink)) {
      attention.add_sink(along_axis(node_.input(kSink), 1, 4));
    } else if (node_.integer("smooth_softmax", 0) == 1) {
      attention.add_sink(scalar(node_.graph(), DType::kFloat32, 0));
    }
    Values outputs{merge_heads(attention.output()), keys, values};
    if (node_.wants_output(3)) {
      outputs.push_back(stored_like(node_.integer("qk_output", 0) == 2 ? attention.weights() : attention.scores(), q));
    }
    return outputs;
  }

 private:
  enum InputPosition : uint8_t {
    kPastKey = 3,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSink,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths,
  };

  Heads read_heads() const {
    const int64_t q_heads = node_.positive_integer("num_heads");
    const int64_t kv_heads = node_.positive_integer("kv_num_heads");
    if (node_.has_input(1)) {
      return {split_heads(node_.input(0), q_heads), split_heads(node_.input_of_rank(1, 3), kv_heads),
              split_heads(node_.input_of_rank(2, 3), kv_heads)};
    }
    const Dim size = node_.input(0).dim(2) / (Dim(kv_heads) * 2 + q_heads);
    return split_packed(node_, node_.input(0), {size * q_heads, size * kv_heads, size * kv_heads}, q_heads, kv_heads);
  }

  /// Queries or keys, normalized and rotated if the node asks for that.
  Value prepared(Value x, int norm_position, std::string_view epsilon_name) const {
    if (node_.has_input(norm_position)) {
      const double epsilon = node_.real(epsilon_name, node_.real("qk_norm_epsilon", 1e-6));
      x = stored_like(rms_norm(widened(x), 3, epsilon) * input_with_dims(node_, norm_position, {x.dim(3)}), x);
    }
    if (!node_.flag("do_rotary")) return x;
    const Value positions = node_.has_input(kPositions)
                                ? node_.input_of_rank(kPositions, 2)
                                : reshape(starts_, {x.dim(0), 1}) + iota(node_.graph(), x.dim(1));
    return rotate_by_caches(node_, x, positions, kCosines, node_.input_dims<2>(kCosines)[1],
                            node_.flag("rotary_interleaved"));
  }

  /// Each sequence's past rows, then its new ones, then zeros.
  Value present(int past_position, Value fresh) const {
    Graph& graph = node_.graph();
    const Dims dims{fresh.dim(0), fresh.dim(2), 0, fresh.dim(3)};
    const Value past =
        node_.has_input(past_position)
            ? input_with_dims(node_, past_position, {dims[0], dims[1], node_.input_dims<4>(past_position)[2], dims[3]})
            : full(graph, {fresh.dtype(), dims}, 0);
    const Dim capacity = max(past.dim(2), total_);
    const Value kept =
        select(less(positions_along(graph, capacity, 2, 4), starts_), resize_axis(past, 2, capacity, 0.0), 0.0);
    const Values indices{positions_along(graph, dims[0], 0, 3), positions_along(graph, dims[1], 1, 3),
                         squeeze(starts_, 3) + iota(graph, fresh.dim(1))};
    return scatter_distinct(kept, 0, indices, swap_sequence_and_heads(fresh), {{"appends", int64_t{1}}});
  }

  Value allowed(Value query, Value key) const {
    if (!node_.flag("causal", true)) return less(key, lengths_);
    const Value causal = less(key, lengths_) & less_equal(key, query);
    const int64_t window = node_.integer("local_window_size", -1);
    return window < 0 ? causal : causal & less(query - key, window);
  }

  const OnnxNode& node_;
  Dim total_;
  Value lengths_;
  Value starts_;
};

Values import_group_query_attention(const OnnxNode& node) { return GroupQuery(node).lower(); }

constexpr std::string_view kDomain = "com.microsoft";

constexpr OnnxOperator kOperators[] = {
    {.name = "Attention", .lower = import_attention, .domain = kDomain},
    {.name = "GroupQueryAttention",
     .lower = import_group_query_attention,
     .domain = kDomain,
     .note = "no quantized or sliding cache, and no query_seqlens"},
    {.name = "MultiHeadAttention",
     .lower = import_multi_head_attention,
     .domain = kDomain,
     .note = "no cache_indirection"},
    {.name = "RotaryEmbedding", .lower = import_rotary_embedding, .domain = kDomain, .note = "no packed batching"},
};

}  // namespace

OperatorTable microsoft_attention_operators() { return kOperators; }

}  // namespace camshaft
