// Products and convolutions of bytes on the tensor cores of every card from Turing on, with any epilogue.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/product/window_taps.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

// As in byte_product.cuh.
constexpr int kChunkBytes = 16;

struct Tiling {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int step_bytes = 64;

  int threads() const { return rows / warp_rows * (columns / warp_columns) * 32; }
};

constexpr Tiling kTilings[] = {{128, 128, 64, 32}, {128, 128, 64, 64}, {256, 128, 64, 64}, {128, 64, 64, 32},
                               {128, 64, 32, 32},  {64, 128, 32, 64},  {64, 64, 32, 32},   {128, 32, 32, 32},
                               {64, 32, 16, 32},   {32, 32, 16, 32}};

/// With deep sums and few tiles, waiting at each step costs more than the room for longer steps does.
constexpr Tiling kDeepTilings[] = {{128, 64, 32, 32, 128},
                                   {128, 64, 64, 32, 128},
                                   {64, 64, 32, 32, 128},
                                   {64, 64, 16, 32, 128},
                                   {32, 32, 16, 32, 128}};
constexpr int64_t kLeastDeepChunks = 32;

/// Only to rank by: the busiest multiprocessor's products, and its loads of each tile's edges.
int64_t cost_of(const Tiling& tiling, const Product& product, const Target& target) {
  constexpr int kProductsForALoad = 96;
  const int64_t tiles =
      divide_up(typical_value(product.rows()), tiling.rows) * divide_up(product.n.value(), tiling.columns);
  // It takes two blocks to hide each other's epilogues.
  const int64_t rounds = std::max<int64_t>(divide_up(tiles, target.multiprocessors), 2);
  return rounds * (tiling.rows * tiling.columns + (tiling.rows + tiling.columns) * kProductsForALoad);
}

int64_t chunks_of(const Product& product) {
  return (product.b.value.element_count() / product.n).value() / kChunkBytes;
}

void define_locate(const Product& product, KernelWriter& kernel) {
  const FactorPlace& place = product.a_place.value();
  Dim pixel = Dim::index("row", product.rows());
  Dim chunk = Dim::index("chunk", chunks_of(product));
  Dim is_inside = 1;
  if (const std::optional<Convolution>& convolution = product.convolution) {
    Dims filter = to_dims(convolution->window.size);
    filter.push_back(product.k / kChunkBytes);
    Dims tap = delinearize(chunk, filter);
    chunk = tap.back();
    tap.pop_back();
    const auto pixels_of = [](Value image) { return Dims(image.dims().begin(), image.dims().end() - 1); };
    const TapSource source = source_of_tap(*product.node, delinearize(pixel, pixels_of(product.node->result())), tap);
    pixel = linearize(source.pixel, pixels_of(product.a.value));
    is_inside = source.is_inside;
  }
  kernel.statement(
      fmt::format("const auto locate = [&](Index row, Index chunk) {{ return ({}) ? in{} + ({}) : nullptr; }};",
                  kernel.print(is_inside), place.slot,
                  kernel.print(place.offset + pixel * place.leading_stride + chunk * kChunkBytes)));
}

std::unique_ptr<Tactic> tactic_for(const Request& request, KernelWriter kernel, const Tiling& tiling) {
  const Product& product = *request.product;
  const int64_t chunks = chunks_of(product);
  const int stage_bytes = (tiling.rows + tiling.columns) * tiling.step_bytes;
  const int most_stages = request.target.features().has_async_mma ? std::min(4, (72 << 10) / stage_bytes) : 2;
  const auto stages =
      static_cast<int>(std::clamp<int64_t>(divide_up(chunks * kChunkBytes, tiling.step_bytes) + 1, 2, most_stages));
  kernel.declare(
      fmt::format("struct Config {{\n  using Element = {};\n  using Sum = {};\n"
                  "  static constexpr int kRows = {}, kColumns = {}, kWarpRows = {}, "
                  "kWarpColumns = {}, kChunks = {}, kStepChunks = {}, kStages = {};\n}};",
                  level_type_name(product.a.dtype), storage_type_name(product.sum_dtype), tiling.rows, tiling.columns,
                  tiling.warp_rows, tiling.warp_columns, chunks, tiling.step_bytes / kChunkBytes, stages));
  kernel.statement(fmt::format("byte_product::run<Config>({}, {}, locate, in{}, fetch, finish);",
                               kernel.print(product.rows()), product.n, product.b_place.value().slot));
  return generated_tactic(fmt::format("mma-{} {}x{}x{}_w{}x{}", product.is_integer() ? "int8" : "fp8", tiling.rows,
                                      tiling.columns, tiling.step_bytes, tiling.warp_rows, tiling.warp_columns),
                          request.group,
                          {{.function = kernel.finish("byte_product", launch_bounds(tiling.threads())),
                            .blocks_x = ceil_div(product.rows(), tiling.rows) * ceil_div(product.n, tiling.columns),
                            .threads = tiling.threads(),
                            .shared_bytes = stages * stage_bytes}});
}

void propose(const Request& request, Tactics& tactics) {
  const Product& product = *request.product;
  const std::optional<FactorPlace>& b = product.b_place;
  if (!product.a_place || !b || b->offset != 0 || b->leading_stride != chunks_of(product) * kChunkBytes) return;
  const Dim row = Dim::index("row", product.rows());
  const Dim pack = Dim::index("pack", product.n / kPackElements);
  const Lanes lanes(kPackElements);
  KernelWriter kernel(request.group, request.target, "byte_product.cuh");
  define_locate(product, kernel);
  kernel.define_epilogue({row, pack}, lanes, row * product.n + pack * kPackElements + lanes.index);

  std::vector<Tiling> tilings(std::begin(kTilings), std::end(kTilings));
  if (chunks_of(product) >= kLeastDeepChunks && request.target.features().has_async_mma) {
    tilings.insert(tilings.begin(), std::begin(kDeepTilings), std::end(kDeepTilings));
  }
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& tiling) { return cost_of(tiling, product, request.target); });
  for (const Tiling& tiling : tilings) tactics.push_back(tactic_for(request, kernel, tiling));
}

bool supports(const Anchor& anchor) {
  if (!anchor.product || !anchor.product->has_levels()) return false;
  const Architecture features = anchor.target.features();
  return (anchor.product->is_integer() ? features.has_byte_mma : features.has_float8_mma) &&
         anchor.product->groups == 1 && anchor.product->has_whole_packs();
}

bool has_no_zero_points(const Anchor& anchor) {
  if (!anchor.product->is_integer()) return true;
  const IntegerFactors factors = IntegerFactors::of(*anchor.node);
  return factors.right.dtype() == DType::kInt8 && uniform_value(factors.left_zero_point) == 0 &&
         uniform_value(factors.right_zero_point) == 0;
}

}  // namespace

extern const Family kByteProductFamily{
    .name = "mma-bytes",
    .supports = supports,
    .claims = has_no_zero_points,
    .propose = propose,
    .reads_strided =
        [](const Anchor& anchor, int operand, const StridedView& view) {
          return reads_matrix(anchor, operand, view) || reads_image(anchor, operand, view);
        },
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
