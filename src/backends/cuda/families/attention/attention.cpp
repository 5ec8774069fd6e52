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

constexpr int64_t kLargestHead = 512;
constexpr int64_t kLargestSlice = 256;
constexpr int64_t kMostSlices = 4;
constexpr int64_t kWarpQueries = 16;

int64_t key_size(const Node& attention) { return attention.operand(0).dim(3).value(); }
int64_t slice_size(const Node& attention) { return attention.operand(2).dim(3).value() / value_slices(attention); }

/// As SharedRows::kPitch.
int64_t pitch_bytes(const Node& attention, int64_t size) {
  return round_up(size * static_cast<int64_t>(size_of(attention.operand(0).dtype())), 32) + 16;
}

/// The result is staged where the queries were, so it must be no wider.
bool is_staged(const Node& attention) {
  const DType dtype = attention.result().dtype();
  return is_half(dtype) && dtype == attention.operand(0).dtype() && slice_size(attention) <= key_size(attention);
}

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
  kernel.declare(attention_config(node, tiling, target));
  const std::string readers = define_mask_readers(kernel, node);
  define_attention_epilogue(kernel, node, is_staged(node) ? kPackElements : 2);
  const AttentionOptions options = AttentionOptions::of(node);
  kernel.statement(fmt::format("attention<Config, {}, {}, {}>(sweep, {}, {}, fetch, finish);",
                               storage_type_name(q.dtype()), grid_type(options.product_grid),
                               grid_type(options.weight_grid), attention_arguments(kernel, group), readers));
  const auto threads = static_cast<int>(tiling.warps * 32);
  return generated_tactic(fmt::format("attention {}x{}", tiling.warps * kWarpQueries, tiling.keys), group,
                          {{.function = kernel.finish("attention", launch_bounds(threads)),
                            .blocks_x = q.dim(0) * q.dim(2) * ceil_div(q.dim(1), tiling.warps * kWarpQueries),
                            .blocks_y = value_slices(node),
                            .threads = threads,
                            .shared_bytes = static_cast<int>(shared_bytes),
                            .can_go_back = true}});
}

/// The size, up to `most` sixteens, that covers `count` in equal parts with the least waste.
int64_t even_sixteens(const Dim& count, int64_t most) {
  const int64_t sixteens = divide_up(typical_value(count), 16);
  return count.is_constant() ? divide_up(sixteens, divide_up(sixteens, most)) : std::min<int64_t>(most, 4);
}

/// Each slice computes the scores again, so two GEMMs are faster unless keys can be skipped or split, or the scores
/// would take too much memory.
bool repays_slices(const Node& attention) {
  constexpr int64_t kFewQueries = 16;
  constexpr int64_t kManyScores = int64_t{1} << 29;
  const Value q = attention.operand(0);
  return has_spans(attention) || provably_le(q.dim(1), kFewQueries) ||
         provably_le(kManyScores, q.dim(0) * q.dim(1) * q.dim(2) * attention.operand(1).dim(1));
}

bool can_fuse(const Anchor& anchor) {
  const Node& attention = *anchor.node;
  const DType dtype = attention.operand(0).dtype();
  const auto fits = [&](int operand) {
    const int64_t size = attention.operand(operand).dim(3).constant().value_or(0);
    return size > 0 && size % 8 == 0 && size <= kLargestHead;
  };
  if (!anchor.target.features().has_async_mma || compute_type(dtype) != DType::kFloat32 || !fits(0) || !fits(2))
    return false;
  if (value_slices(attention) > (repays_slices(attention) ? kMostSlices : 1)) return false;
  return attention_shared_bytes(attention, {}) <= anchor.target.max_shared_bytes &&
         (is_half(dtype) || is_unrounded_attention(anchor)) &&
         (kernel_scale(attention) > 0 || (has_bias(attention) && !has_spans(attention)));
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const size_t earlier_tactics = tactics.size();
  const Value q = group.anchor->operand(0);
  const Dim keys = group.anchor->operand(1).dim(1);
  const bool is_small_head = q.dim(3).value() <= 64 && is_half(q.dtype());
  const bool fills_gpu = typical_value(q.dim(0) * q.dim(2) * ceil_div(q.dim(1), 64)) >= target.multiprocessors;
  const Ints warp_counts = fills_gpu ? Ints{even_sixteens(q.dim(1), 4), even_sixteens(q.dim(1), 8)} : Ints{2, 1, 4};
  // Rounded weights take a second pass over all tiles but the last.
  const bool wants_few_tiles = !fills_gpu || AttentionOptions::of(*group.anchor).weight_grid;
  for (const int64_t most_sixteens : !is_small_head ? Ints{4, 2} : wants_few_tiles ? Ints{13, 7} : Ints{4, 7, 2}) {
    for (const int64_t warps : warp_counts)
      add_unique(tactics, attention_tactic(group, target, {warps, 16 * even_sixteens(keys, most_sixteens)}));
  }
  for (int64_t warps = 4; tactics.size() == earlier_tactics; warps /= 2)
    add_unique(tactics, attention_tactic(group, target, {warps, 16}));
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
  const std::optional<KeyBand> band = AttentionOptions::of(attention).band;
  if (!band) return read_bias + ", " + define_reader(4, "read_span");
  kernel.statement(fmt::format(
      "const auto read_span = [&](Index, Index, Index query, int number) {{\n"
      "    return splat<1>(int(number == 0 ? greater(query + ({}), 0)\n"
      "                        : number == 1 ? lesser(query + ({}), {}) : 1));\n  }};",
      kernel.print(band->lowest), kernel.print(band->highest + 1), kernel.print(attention.operand(1).dim(1))));
  return read_bias + ", read_span";
}

void define_attention_epilogue(KernelWriter& kernel, const Node& attention, int width) {
  const Dim row = Dim::index("row", attention.result().element_count() / slice_size(attention));
  const Dim pack = Dim::index("pack", slice_size(attention) / width);
  const Lanes lanes(width);
  kernel.define_epilogue({row, pack}, lanes, row * slice_size(attention) + pack * width + lanes.index);
}

std::string score_config(const Node& attention) {
  const AttentionOptions options = AttentionOptions::of(attention);
  return fmt::format(
      "  static constexpr bool kHasBias = {}, kHasSpans = {}, kZeroMaskedRows = {}, kIsCapped = {};\n"
      "  static constexpr float kCapSlope = {:#.17g};\n",
      has_bias(attention), has_spans(attention), options.zero_masked_rows, options.cap > 0,
      options.cap > 0 ? options.scale / options.cap : 0);
}

double kernel_scale(const Node& attention) {
  const AttentionOptions options = AttentionOptions::of(attention);
  return options.cap > 0 ? options.cap : options.scale;
}

int64_t value_slices(const Node& attention) {
  const int64_t size = attention.operand(2).dim(3).value();
  int64_t slices = divide_up(size, kLargestSlice);
  while (size / kPackElements % slices != 0) ++slices;
  return slices;
}

std::string attention_config(const Node& attention, const AttentionTiling& tiling, const Target& target) {
  return fmt::format(
      "struct Config {{\n{}"
      "  static constexpr int kKeySize = {}, kValueSize = {}, kValueSlices = {};\n"
      "  static constexpr int kWarps = {}, kKeys = {}, kStages = {};\n"
      "  static constexpr bool kIsStaged = {}, kAllowsTf32 = {};\n}};",
      score_config(attention), key_size(attention), slice_size(attention), value_slices(attention), tiling.warps,
      tiling.keys, tiling.stages, is_staged(attention), target.allow_tf32);
}

int64_t attention_shared_bytes(const Node& attention, const AttentionTiling& tiling) {
  const int64_t key_bytes = pitch_bytes(attention, key_size(attention));
  return tiling.stages * tiling.keys * (key_bytes + pitch_bytes(attention, slice_size(attention))) +
         tiling.warps * kWarpQueries * key_bytes;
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
                     indices({q.dim(1), v.dim(1), q.dim(2), q.dim(2) / v.dim(2)}), kernel_scale(node));
}

bool is_unrounded_attention(const Anchor& anchor) {
  return anchor.node != nullptr && is_attention(anchor.node->op()) && !AttentionOptions::of(*anchor.node).rounds();
}

bool computes_bias(const Anchor& /*attention*/, int operand) { return operand >= 3; }

bool reads_heads(const Anchor& /*attention*/, int /*operand*/, const StridedView& view) {
  const auto is_aligned = [](const Dim& elements) { return provably_multiple_of(elements, kPackElements); };
  return view.strides.back() == 1 && is_aligned(view.offset) &&
         std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
}

extern const Family kAttentionFamily{
    .name = "attention",
    .supports = [](const Anchor& anchor) { return anchor.node != nullptr && is_attention(anchor.node->op()); },
    .claims = can_fuse,
    .propose = propose,
    .computes_operand = computes_bias,
    .reads_strided = reads_heads,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
