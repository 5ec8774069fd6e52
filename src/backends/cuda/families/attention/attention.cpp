#include "backends/cuda/families/attention/attention.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/tactics/generated_tactic.h"
#include "base/check.h"
#include "base/dtypes.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/composites.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kLargestHead = 256;
constexpr int64_t kWarpQueries = 16;

/// As SharedRows::kPitch.
int64_t pitch_of(Value heads) { return round_up(heads.dim(3).value(), 16) + 8; }

bool is_staged(const Node& attention) { return attention.result().dtype() == attention.operand(0).dtype(); }

std::string grid_type(const std::optional<LevelGrid>& grid) {
  if (!grid) return "Unrounded";
  return fmt::format("Levels<{}, {}, {:#x}u>", grid->lowest, grid->highest,
                     std::bit_cast<uint32_t>(static_cast<float>(grid->step)));
}

std::unique_ptr<Tactic> attention_tactic(const KernelGroup& group, const Target& target, AttentionTiling tiling) {
  const Node& node = *group.anchor;
  const Value q = node.operand(0);
  tiling.stages = provably_le(node.operand(2).dim(1), tiling.keys) ? 1 : 2;
  const int64_t shared_bytes = attention_shared_bytes(node, tiling);
  if (shared_bytes > target.max_shared_bytes) return nullptr;

  KernelWriter kernel(group, target, "attention.cuh");
  kernel.declare(attention_config(node, tiling));
  const std::string readers = define_mask_readers(kernel, node);
  define_attention_epilogue(kernel, node, is_staged(node) ? kPackElements : 2);
  const AttentionOptions options = AttentionOptions::of(node);
  kernel.statement(fmt::format("attention<Config, {}, {}, {}>({}, {}, fetch, finish);", storage_type_name(q.dtype()),
                               grid_type(options.product_grid), grid_type(options.weight_grid),
                               attention_arguments(kernel, group), readers));
  const auto threads = static_cast<int>(tiling.warps * 32);
  return generated_tactic(fmt::format("attention {}x{}", tiling.warps * kWarpQueries, tiling.keys), group,
                          {{.function = kernel.finish("attention", launch_bounds(threads)),
                            .blocks_x = q.dim(0) * q.dim(2) * ceil_div(q.dim(1), tiling.warps * kWarpQueries),
                            .threads = threads,
                            .shared_bytes = static_cast<int>(shared_bytes)}});
}

/// The size, up to `most` sixteens, that covers `count` in equal parts with the least waste.
int64_t even_sixteens(const Dim& count, int64_t most) {
  const int64_t sixteens = divide_up(typical_value(count), 16);
  return count.is_constant() ? divide_up(sixteens, divide_up(sixteens, most)) : std::min<int64_t>(most, 4);
}

bool can_fuse(const Anchor& anchor) {
  const Node& attention = *anchor.node;
  const auto key_size = attention.operand(0).dim(3).constant();
  const auto value_size = attention.operand(2).dim(3).constant();
  const auto fits = [](std::optional<int64_t> size) {
    return size && *size > 0 && *size % 8 == 0 && *size <= kLargestHead;
  };
  // The result is staged where the queries were, so it must be no wider.
  return anchor.target.features().has_async_mma && is_half(attention.operand(0).dtype()) && fits(key_size) &&
         fits(value_size) && *value_size <= *key_size &&
         (has_bias(attention) || attention.attributes().real("scale") > 0);
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const size_t earlier_tactics = tactics.size();
  const Value q = group.anchor->operand(0);
  const Dim keys = group.anchor->operand(1).dim(1);
  const bool is_small_head = q.dim(3).value() <= 64;
  const bool fills_gpu = typical_value(q.dim(0) * q.dim(2) * ceil_div(q.dim(1), 64)) >= target.multiprocessors;
  const Ints warp_counts = fills_gpu ? Ints{even_sixteens(q.dim(1), 4), even_sixteens(q.dim(1), 8)} : Ints{2, 1, 4};
  // Rounded weights take a second pass over all tiles but the last.
  const bool wants_few_tiles = !fills_gpu || AttentionOptions::of(*group.anchor).weight_grid;
  for (const int64_t most_sixteens : !is_small_head ? Ints{4, 2} : wants_few_tiles ? Ints{13, 7} : Ints{4, 7, 2}) {
    for (const int64_t warps : warp_counts)
      add_unique(tactics, attention_tactic(group, target, {warps, 16 * even_sixteens(keys, most_sixteens)}));
  }
  if (tactics.size() == earlier_tactics) tactics.push_back(attention_tactic(group, target, {4, 16}));
}

}  // namespace

std::string define_mask_readers(KernelWriter& kernel, const Node& attention) {
  const auto define_reader = [&](int operand, const char* name) {
    if (operand >= attention.operand_count()) return "nullptr";
    const Dims& dims = attention.operand(operand).dims();
    const Dims at{Dim::index("batch", dims[0]), Dim::index("head", dims[1]), Dim::index("query", dims[2]),
                  Dim::index("key", dims[3])};
    kernel.define({.name = name, .value = attention.operand(operand), .indices = at, .coordinates = at});
    return name;
  };
  const std::string read_bias = define_reader(3, "read_bias");
  return read_bias + ", " + define_reader(4, "read_span");
}

void define_attention_epilogue(KernelWriter& kernel, const Node& attention, int width) {
  const Value result = attention.result();
  const Dim row = Dim::index("row", product(std::span(result.dims()).first(3)));
  const Dim pack = Dim::index("pack", result.dim(3) / width);
  const Lanes lanes(width);
  kernel.define_epilogue({row, pack}, lanes, row * result.dim(3) + pack * width + lanes.index);
}

std::string attention_config(const Node& attention, const AttentionTiling& tiling) {
  return fmt::format(
      "struct Config {{\n"
      "  static constexpr int kKeySize = {}, kValueSize = {}, kWarps = {}, kKeys = {}, kStages = {};\n"
      "  static constexpr bool kHasBias = {}, kHasSpans = {}, kZeroMaskedRows = {}, kIsStaged = {};\n}};",
      attention.operand(0).dim(3), attention.operand(2).dim(3), tiling.warps, tiling.keys, tiling.stages,
      has_bias(attention), has_spans(attention), attention.attributes().flag("zero_masked_rows"), is_staged(attention));
}

int64_t attention_shared_bytes(const Node& attention, const AttentionTiling& tiling) {
  const Value q = attention.operand(0);
  const int64_t stage_elements = tiling.keys * (pitch_of(q) + pitch_of(attention.operand(2)));
  return static_cast<int64_t>(size_of(q.dtype())) *
         (tiling.stages * stage_elements + tiling.warps * kWarpQueries * pitch_of(q));
}

std::string attention_arguments(const KernelWriter& kernel, const KernelGroup& group) {
  const Node& node = *group.anchor;
  const Value q = node.operand(0);
  const Value v = node.operand(2);
  const auto indices = [&](const Dims& dims) {
    return join(dims, ", ", [&](const Dim& dim) { return "Index(" + kernel.print(dim) + ")"; });
  };
  const auto heads = [&](int operand) {
    const std::optional<StridedView> view = strided_view(node.operand(operand), group);
    check(view.has_value(), "attention reads its operands through strides");
    return fmt::format("{{{} + ({}), {}}}", kernel.input_name(view->base), kernel.print(view->offset),
                       indices({view->strides[0], view->strides[1], view->strides[2]}));
  };
  return fmt::format("{}, {}, {}, {{{}}}, float({:#.17g})", heads(0), heads(1), heads(2),
                     indices({q.dim(1), v.dim(1), q.dim(2), q.dim(2) / v.dim(2)}), node.attributes().real("scale"));
}

bool is_unrounded_attention(const Anchor& anchor) {
  return anchor.is(Op::kAttention) && !AttentionOptions::of(*anchor.node).rounds();
}

bool computes_bias(const Anchor& /*attention*/, int operand) { return operand >= 3; }

bool reads_heads(const Anchor& /*attention*/, int /*operand*/, const StridedView& view) {
  const auto is_aligned = [](const Dim& elements) { return provably_multiple_of(elements, kPackElements); };
  return view.strides.back() == 1 && is_aligned(view.offset) &&
         std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
}

extern const Family kAttentionFamily{
    .name = "attention",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kAttention); },
    .claims = can_fuse,
    .propose = propose,
    .computes_operand = computes_bias,
    .reads_strided = reads_heads,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
