// Products and convolutions on mma.sync, with any epilogue: bytes from Turing on, and floats from Ampere on.
#include <algorithm>
#include <numeric>

#include "backends/cuda/families/family.h"
#include "backends/cuda/families/mma_product/tilings.h"
#include "backends/cuda/product/prologue.h"
#include "backends/cuda/product/window_taps.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

using mma::Tiling;

constexpr int kAddingThreads = 64;
/// All blocks would otherwise wait for the same few lines of the L2 cache.
constexpr int64_t kMostCachedBytes = 32 << 10;

int pack_of(const Product& product) { return std::min(product.result_pack(), kPackElements); }

int64_t unit_columns(const Product& product) {
  return product.summary ? std::gcd(product.summary->channels / product.summary->groups, pack_of(product)) : 0;
}

/// Each sum has a term of the row and one of the chunk, so that the compiler takes the first out of the main loop.
void define_locate(const Product& product, KernelWriter& kernel) {
  const FactorPlace& place = product.a_place.value();
  const int64_t chunk_elements = depth_pack(product.a.dtype);
  Dim first_pixel = Dim::index("row", product.rows());
  Dim chunk = Dim::index("chunk", mma::chunks_of(product));
  Dim further_pixels = 0;
  std::string is_inside = "true";
  if (const std::optional<Convolution>& convolution = product.convolution) {
    Dims filter = to_dims(convolution->window.size);
    filter.push_back(product.k / chunk_elements);
    Dims tap = delinearize(chunk, filter);
    chunk = tap.back();
    tap.pop_back();
    const auto pixels_of = [](Value image) { return Dims(image.dims().begin(), image.dims().end() - 1); };
    const Dims extents = pixels_of(product.a.value);
    const Dims output = delinearize(first_pixel, pixels_of(product.node->result()));
    const Dims first = source_of_tap(*product.node, output, Dims(tap.size())).pixel;
    Dims reach(first.size());
    for (size_t axis = 1; axis < first.size(); ++axis) {
      reach[axis] = tap[axis - 1] * convolution->window.dilations[axis - 1];
      if (provably_le(0, first[axis]) && provably_le(first[axis] + reach[axis] + 1, extents[axis])) continue;
      is_inside += fmt::format(" & (as_unsigned(Index({}) + Index({})) < as_unsigned(Index({})))",
                               kernel.print(first[axis]), kernel.print(reach[axis]), kernel.print(extents[axis]));
    }
    first_pixel = linearize(first, extents);
    further_pixels = linearize(reach, extents);
  }
  kernel.statement(
      fmt::format("const auto locate = [&](Index row, Index chunk) {{\n"
                  "    return mma_product::Chunk{{in{} + as_unsigned(Index({}) + Index({})), bool({})}};\n  }};",
                  place.slot, kernel.print(place.offset + first_pixel * place.leading_stride),
                  kernel.print(further_pixels * place.leading_stride + chunk * chunk_elements), is_inside));
}

std::string config_of(const Product& product, const Tiling& tiling) {
  return fmt::format(
      "struct Config {{\n  using Element = {};\n  using Sum = {};\n"
      "  static constexpr int kRows = {}, kColumns = {}, kWarpRows = {}, kWarpColumns = {};\n"
      "  static constexpr int kChunks = {}, kStepChunks = {}, kStages = {}, kSlices = {}, kSplits = {};\n"
      "  static constexpr int kPack = {}, kUnitColumns = {};\n"
      "  static constexpr bool kSplitsFloats = {}, kBIsConstant = {}, kIsByImage = {}, kCachesB = {};\n}};",
      level_type_name(product.a.dtype), storage_type_name(product.sum_dtype), tiling.rows, tiling.columns,
      tiling.warp_rows, tiling.warp_columns, mma::chunks_of(product), tiling.step_bytes / mma::kChunkBytes,
      tiling.stages, tiling.slices, tiling.splits, pack_of(product), unit_columns(product), mma::splits_floats(product),
      product.b_place.value().is_constant, product.images().has_value(),
      product.n.value() * mma::chunks_of(product) * mma::kChunkBytes <= kMostCachedBytes);
}

std::string kind_of(const Product& product) {
  if (product.has_levels()) return product.is_integer() ? "mma-int8" : "mma-fp8";
  return fmt::format("mma{}{}", product.prologue ? "-absorbing" : "", product.summary ? "-moments" : "");
}

Grid merging_grid(const Request& request, const Tiling& tiling) {
  constexpr int64_t kMostThreads = 1024;
  const Product& product = *request.product;
  const Summary& summary = product.summary.value();
  const Dim rows = mma::tiled_rows(product);
  const Dim tiles = ceil_div(rows, tiling.warp_rows);
  const int64_t unit = unit_columns(product);
  const int64_t group_units = summary.channels / summary.groups / unit;
  KernelWriter kernel(request.group, request.target, "moments.cuh");
  kernel.statement(fmt::format("const uint32_t rows = {}, tiles = {};", kernel.print(rows), kernel.print(tiles)));
  kernel.statement(fmt::format("const auto rows_in = [&](uint32_t i) {{ return min(rows - i % tiles * {0}, {0}u); }};",
                               tiling.warp_rows));
  kernel.statement(
      fmt::format("merge_moments({{static_cast<UnitMoments*>(workspace), rows, tiles, {}, {}, {}, {}}}, rows_in, "
                  "{:#.9g}f, out1, out2);",
                  unit, product.n / unit, summary.groups, group_units, summary.epsilon));
  const auto threads = static_cast<int>(std::min(round_up(group_units * typical_value(tiles), 32), kMostThreads));
  return {.function = kernel.finish("merge_moments", launch_bounds(threads)),
          .blocks_x = summary.images * summary.groups,
          .threads = threads,
          .condition = less(0, rows)};
}

/// `kernel` has the lambdas.
std::unique_ptr<Tactic> tactic_for(const Request& request, KernelWriter kernel, const Tiling& tiling) {
  const Product& product = *request.product;
  const Dim rows = mma::tiled_rows(product);
  const std::string sizes = fmt::format("{}, {}", kernel.print(rows), product.n);
  const std::string operands =
      fmt::format("sweep, {}, mma_product::operand_a(locate{}), in{}", sizes,
                  product.prologue ? ", fetch_terms, transform" : "", product.b_place.value().slot);
  kernel.declare(config_of(product, tiling));
  std::vector<Grid> grids{{.blocks_x = ceil_div(rows, tiling.rows) * ceil_div(product.n, tiling.columns),
                           .blocks_y = product.images().value_or(tiling.splits),
                           .threads = tiling.threads(),
                           .shared_bytes = tiling.shared_bytes(),
                           .can_go_back = true}};
  Dim workspace_floats = 0;
  if (product.summary) {
    kernel.statement(fmt::format("mma_product::run_with_moments<Config>({}, workspace, fetch, finish);", operands));
    grids.push_back(merging_grid(request, tiling));
    workspace_floats =
        product.summary->images * (product.n / unit_columns(product)) * ceil_div(rows, tiling.warp_rows) * 2;
  } else if (tiling.splits > 1) {
    KernelWriter adding = kernel;
    adding.statement(fmt::format("mma_product::add_splits<Config>({}, workspace, fetch, finish);", sizes));
    kernel.statement(fmt::format("mma_product::run_split<Config>({}, workspace);", operands));
    grids.push_back({.function = adding.finish("add_splits", launch_bounds(kAddingThreads)),
                     .blocks_x = ceil_div(rows * (product.n / pack_of(product)), kAddingThreads),
                     .threads = kAddingThreads});
    workspace_floats = rows * product.n * tiling.splits;
  } else {
    kernel.statement(fmt::format("mma_product::run<Config>({}, fetch, finish);", operands));
  }
  // Warps with few sums are meant to have a second block beside theirs.
  const bool shares = tiling.warp_rows * tiling.warp_columns * (mma::splits_floats(product) ? 2 : 1) <= 64 * 32;
  grids.front().function =
      kernel.finish("mma_product", fmt::format("__launch_bounds__({}, {})", tiling.threads(), shares ? 2 : 1));
  return generated_tactic(fmt::format("{} {}", kind_of(product), tiling.name()), request.group, std::move(grids),
                          workspace_floats * int64_t{sizeof(float)});
}

bool can_read(const Product& product) {
  const std::optional<FactorPlace>&a = product.a_place, &b = product.b_place;
  const int64_t pack = depth_pack(product.a.dtype);
  return a && b && a->is_k_major && b->is_k_major && provably_multiple_of(a->offset, pack) &&
         provably_multiple_of(a->leading_stride, pack) && b->offset == 0 &&
         b->leading_stride == mma::chunks_of(product) * pack;
}

void propose(const Request& request, Tactics& tactics) {
  const Product& product = *request.product;
  if (!can_read(product) || !product.agrees_on_images() ||
      (product.summary && (request.target.wide_indices || compute_type(product.result.dtype) != DType::kFloat32)))
    return;
  const int width = pack_of(product);
  const Dim row = Dim::index("row", product.rows());
  const Dim pack = Dim::index("pack", product.n / width);
  const Lanes lanes(width);
  KernelWriter kernel(request.group, request.target, "mma_product.cuh");
  define_locate(product, kernel);
  if (product.prologue) define_prologue(product, kernel);
  kernel.define_epilogue({row, pack}, lanes, row * product.n + pack * width + lanes.index);
  for (const Tiling& tiling : mma::tilings_for(product, request.target)) {
    tactics.push_back(tactic_for(request, kernel, tiling));
    tactics.back()->is_searched_widely = true;
  }
}

bool has_plain_form(const ProductForm& form) {
  return form.groups == 1 && form.has_whole_packs() &&
         (form.convolution ? !form.convolution->is_transposed : form.batch == 1) && form.b.value.element_count() != 0;
}

bool supports_bytes(const Anchor& anchor) {
  if (!anchor.product || !anchor.product->has_levels()) return false;
  const Architecture features = anchor.target.features();
  return (anchor.product->is_integer() ? features.has_byte_mma : features.has_float8_mma) &&
         has_plain_form(*anchor.product);
}

bool supports_floats(const Anchor& anchor) {
  return anchor.product && anchor.product->has_floats() && anchor.target.features().has_async_mma &&
         anchor.target.has_tensor_cores_for(anchor.product->a.dtype) && has_plain_form(*anchor.product);
}

bool has_no_zero_points(const Anchor& anchor) {
  if (!anchor.product->is_integer()) return true;
  const IntegerFactors factors = IntegerFactors::of(*anchor.node);
  return factors.right.dtype() == DType::kInt8 && uniform_value(factors.left_zero_point) == 0 &&
         uniform_value(factors.right_zero_point) == 0;
}

}  // namespace

extern const Family kMmaBytesFamily{
    .name = "mma-bytes",
    .supports = supports_bytes,
    .claims = has_no_zero_points,
    .propose = propose,
    .reads_strided = reads_matrix_or_image,
    .takes_epilogue = true,
};

extern const Family kMmaFloatsFamily{
    .name = "mma",
    .supports = supports_floats,
    .propose = propose,
    .yields_to = "Hopper",
    .computes_operand = transforms_channels,
    .reads_strided = reads_matrix_or_image,
    .takes_epilogue = true,
    .takes_pairs = true,
    .takes_second_output = true,
    .takes_summary = takes_moments,
};

}  // namespace camshaft::cuda
