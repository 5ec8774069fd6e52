// A mixture of experts' products. The rows are sorted by expert, and no weights are copied.
#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/rounding.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// Their counts must fit shared memory.
constexpr int64_t kMostExperts = 4000;
constexpr int64_t kMostUnsortedRows = 16;
/// As in routing.cuh, grouped_product.cuh and tiled_product.cuh.
constexpr int64_t kTileBytes = 16;
constexpr int64_t kBand = 8;
constexpr int64_t kGeneralTile = 64;

struct Tiling {
  int64_t rows;
  int64_t columns;
  int warps;
  int64_t stages;
  bool uses_warpgroups = false;

  int shared_bytes() const { return static_cast<int>(stages * (rows + columns) * 128); }
};

class RoutedProduct {
 public:
  explicit RoutedProduct(const Request& request)
      : group_(request.group),
        target_(request.target),
        a_(group_.anchor->operand(0)),
        b_(group_.anchor->operand(1)),
        rows_(a_.dim(0)),
        experts_(b_.dim(0).value()),
        columns_(b_.dim(1).value()),
        depth_(b_.dim(2).value()) {}

  void propose(Tactics& tactics) const {
    constexpr Tiling kShort{32, 128, 4, 4};
    const auto add_where = [&](const Dim& condition, const auto& make) {
      if (condition != 0) tactics.push_back(make(condition));
    };
    const auto add_tiled = [&](const Dim& condition, const Tiling& tiling) {
      if (tiling.shared_bytes() <= target_.max_shared_bytes)
        add_where(condition, [&](const Dim& holds) { return grouped_tactic(tiling, holds); });
    };
    add_where(less_equal(rows_, kMostUnsortedRows), [&](const Dim& holds) { return row_tactic(holds); });
    if (target_.features().has_async_mma && is_half(a_.dtype()) && columns_ % kPackElements == 0 &&
        depth_ % kPackElements == 0) {
      add_tiled(less_equal(rows_, kShort.rows * experts_), kShort);
      const Dim has_many_rows = less(kShort.rows * experts_, rows_);
      if (target_.features().has_warpgroup_mma) add_tiled(has_many_rows, {128, 256, 8, 4, true});
      add_tiled(has_many_rows, {128, 128, 8, 3});
    }
    tactics.push_back(general_tactic());
  }

 private:
  /// Each expert's last tile may be short.
  Dim tile_count(int64_t tile_rows) const { return rows_ / tile_rows + min(rows_, experts_); }

  /// Defines read_a(row, pack), read_b(expert, column, pack), read_expert(row) and the epilogue.
  KernelWriter with_lambdas(std::string_view header, int depth_width, int result_width) const {
    const Dim row = Dim::index("row", rows_);
    const Dim expert = Dim::index("expert", experts_);
    const Dim column = Dim::index("column", columns_);
    const Dim pack = Dim::index("pack", depth_ / depth_width);
    const Lanes lanes(depth_width);
    const Dim k = pack * depth_width + lanes.index;
    KernelWriter kernel(group_, target_, header);
    kernel.define({.name = "read_a", .value = a_, .indices = {row, pack}, .lanes = lanes, .coordinates = Dims{row, k}});
    kernel.define({.name = "read_b",
                   .value = b_,
                   .indices = {expert, column, pack},
                   .lanes = lanes,
                   .coordinates = Dims{expert, column, k}});
    kernel.define({.name = "read_expert", .value = group_.anchor->operand(2), .indices = {row}, .position = row});
    const Lanes results(result_width);
    const Dim result_pack = Dim::index("pack", columns_ / result_width);
    kernel.define_epilogue({row, result_pack}, results, row * columns_ + result_pack * result_width + results.index);
    return kernel;
  }

  std::unique_ptr<Tactic> row_tactic(const Dim& condition) const {
    constexpr int kWarps = 4;
    const int width = pack_width(depth_, kPackElements);
    KernelWriter kernel = with_lambdas("routing.cuh", width, 1);
    kernel.statement(fmt::format("multiply_rows<{}, {}>({}, read_a, read_b, read_expert, fetch, finish);", experts_,
                                 depth_ / width, columns_));
    return generated_tactic("routed-gemv", group_,
                            {{.function = kernel.finish("routed_gemv", launch_bounds(kWarps * 32)),
                              .blocks_x = divide_up(columns_, kWarps),
                              .blocks_y = rows_,
                              .threads = kWarps * 32,
                              .condition = condition}});
  }

  std::unique_ptr<Tactic> after_sorting(std::string name, int64_t tile_rows, const Grid& product) const {
    constexpr int kThreads = 1024;
    KernelWriter kernel = with_lambdas("routing.cuh", 1, 1);
    kernel.statement(fmt::format("sort_rows<{}, {}>({}, {}, workspace, read_expert);", experts_, tile_rows,
                                 kernel.print(rows_), kernel.print(tile_count(tile_rows))));
    const Grid sort{.function = kernel.finish("sort_rows", launch_bounds(kThreads)), .threads = kThreads};
    return generated_tactic(std::move(name), group_, {sort, product}, tile_count(tile_rows) * kTileBytes + rows_ * 4);
  }

  std::unique_ptr<Tactic> grouped_tactic(const Tiling& tiling, const Dim& condition) const {
    const bool computes_b = std::ranges::count(group_.inputs, b_) == 0;
    KernelWriter kernel = with_lambdas(tiling.uses_warpgroups ? "warpgroup_sums.cuh" : "grouped_product.cuh",
                                       kPackElements, kPackElements);
    kernel.declare(
        fmt::format("struct Config {{\n  using Element = {};\n  static constexpr bool kComputesB = {};\n"
                    "  static constexpr int kColumns = {}, kDepth = {}, kTileRows = {}, kTileColumns = {}, kWarps = "
                    "{}, kStages = {};\n}};",
                    storage_type_name(a_.dtype()), computes_b, columns_, depth_, tiling.rows, tiling.columns,
                    tiling.warps, tiling.stages));
    kernel.statement(fmt::format("grouped_product<Config, {}<Config>>({}, {}, {}, workspace, read_b, fetch, finish);",
                                 tiling.uses_warpgroups ? "WarpgroupSums" : "WarpSums", kernel.input_name(a_),
                                 computes_b ? "nullptr" : kernel.input_name(b_),
                                 kernel.print(tile_count(tiling.rows))));
    return after_sorting(
        fmt::format("{}grouped-{}x{}", tiling.uses_warpgroups ? "Hopper-" : "", tiling.rows, tiling.columns),
        tiling.rows,
        {.function = kernel.finish("grouped_product", launch_bounds(tiling.warps * 32)),
         .blocks_x = ceil_div(tile_count(tiling.rows), kBand) * kBand * divide_up(columns_, tiling.columns),
         .threads = tiling.warps * 32,
         .shared_bytes = tiling.shared_bytes(),
         .condition = condition});
  }

  std::unique_ptr<Tactic> general_tactic() const {
    constexpr int kThreads = 256;
    KernelWriter kernel = with_lambdas("routing.cuh", 1, 1);
    kernel.statement(fmt::format("multiply_tiles({}, {}, Routing(workspace, {}), read_a, read_b, fetch, finish);",
                                 columns_, depth_, kernel.print(tile_count(kGeneralTile))));
    return after_sorting("routed product", kGeneralTile,
                         {.function = kernel.finish("routed_product", launch_bounds(kThreads)),
                          .blocks_x = tile_count(kGeneralTile) * divide_up(columns_, kGeneralTile),
                          .threads = kThreads});
  }

  const KernelGroup& group_;
  const Target& target_;
  Value a_;
  Value b_;
  Dim rows_;
  int64_t experts_;
  int64_t columns_;
  int64_t depth_;
};

bool claims(const Anchor& anchor) {
  const Value weights = anchor.node->operand(1);
  return compute_type(weights.dtype()) == DType::kFloat32 && weights.element_count().constant().value_or(0) > 0 &&
         provably_le(weights.dim(0), kMostExperts);
}

}  // namespace

extern const Family kRoutedProductFamily{
    .name = "routed product",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kRoutedMatmul); },
    .claims = claims,
    .propose = [](const Request& request, Tactics& tactics) { RoutedProduct(request).propose(tactics); },
    .computes_operand = [](const Anchor& /*anchor*/, int operand) { return operand == 1; },
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
