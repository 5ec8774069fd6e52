// A decoder's few rows times weights that are halves, or are quantized in blocks and stay packed.
#include <algorithm>
#include <numeric>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// With more rows, unpacking the weights once for the tensor cores costs less than these products do without them.
constexpr int64_t kMostRows = 32;
constexpr int64_t kBlockRows = 4;
constexpr int64_t kWordBytes = 4;

/// A normed_matmul has the sizes and factors of a matmul, but no other family is to take it for one.
ProductForm form_for(const Anchor& anchor) {
  if (anchor.product) return *anchor.product;
  const Value a = anchor.node->operand(0);
  const Value b = anchor.node->operand(1);
  return {.node = anchor.node, .a = {a, a.dtype()}, .b = {b, b.dtype()}, .m = a.dim(0), .n = b.dim(0), .k = a.dim(1)};
}

int result_width(const Request& request) { return request.group.pairs.empty() ? 1 : 2; }

/// How a column's codes are cut into the packs that a thread loads at once.
struct Packs {
  explicit Packs(const ProductForm& product)
      : blocks(product.b.blocks.value_or(QuantizedBlocks{.codes = product.b.value, .bits = 16})) {
    const int64_t block_words =
        blocks.codes.dim(-1).value() * static_cast<int64_t>(size_of(blocks.codes.dtype())) / kWordBytes;
    words = std::gcd(block_words, 4);
    in_block = block_words / words;
    in_column = in_block * (blocks.scales ? blocks.scales.dim(1).value() : 1);
    codes = words * 32 / blocks.bits;
    width = pack_width(product.k, static_cast<int>(std::min<int64_t>(codes, kPackElements)));
  }

  QuantizedBlocks blocks;  ///< Halves have no scales.
  int64_t words;
  int64_t in_block;
  int64_t in_column;
  int64_t codes;
  int width;  ///< Of a read of A.
};

void define_zero_point(const QuantizedBlocks& blocks, const Dim& column, KernelWriter& kernel) {
  std::string number = std::to_string(blocks.middle());
  if (blocks.zero_points) {
    const Dim byte = Dim::index("byte", blocks.zero_points.dim(1));
    kernel.define({.name = "read_byte",
                   .value = blocks.zero_points,
                   .indices = {column, byte},
                   .coordinates = Dims{column, byte}});
    number = blocks.bits == 8
                 ? "read_byte(column, block)[0]"
                 : fmt::format("read_byte(column, quotient(block, {0}))[0] >> modulo(block, {0}) * {1} & {2}",
                               8 / blocks.bits, blocks.bits, (1 << blocks.bits) - 1);
  }
  kernel.statement(
      fmt::format("const auto read_zero_point = [&](Index column, Index block) {{ return float({}); }};", number));
}

KernelWriter kernel_with_lambdas(const Request& request, const ProductForm& product, const Packs& packs) {
  const Dim row = Dim::index("row", product.m);
  const Dim column = Dim::index("column", product.n);
  const Dim run = Dim::index("run", packs.in_column * packs.codes / packs.width);
  const Lanes lanes(packs.width);
  KernelWriter kernel(request.group, request.target, "packed_product.cuh");
  kernel.define({.name = "read_a",
                 .value = product.a.value,
                 .indices = {row, run},
                 .lanes = lanes,
                 .coordinates = Dims{row, run * packs.width + lanes.index},
                 .condition = less(run * packs.width, product.k)});
  if (product.node->op() == Op::kNormedMatmul) {
    kernel.define({.name = "read_gains",
                   .value = product.node->operand(2),
                   .indices = {run},
                   .lanes = lanes,
                   .position = run * packs.width + lanes.index});
  } else {
    kernel.statement("const auto read_gains = [](Index) {};");
  }
  if (const Value scales = packs.blocks.scales) {
    const Dims at{column, Dim::index("block", scales.dim(1))};
    kernel.define({.name = "read_scale", .value = scales, .indices = at, .coordinates = at});
  } else {
    kernel.statement("const auto read_scale = [](Index, Index) { return splat<1>(1.0f); };");
  }
  define_zero_point(packs.blocks, column, kernel);
  const Lanes results(result_width(request));
  const Dim pack = Dim::index("pack", product.n / results.width);
  kernel.define_epilogue({row, pack}, results, row * product.n + pack * results.width + results.index);
  return kernel;
}

std::unique_ptr<Tactic> tactic_for(const Request& request, const ProductForm& product, int64_t rows, int64_t columns) {
  const Packs packs(product);
  const bool normalizes = product.node->op() == Op::kNormedMatmul;
  const auto threads = static_cast<int>(round_up(divide_up(packs.in_column, divide_up(packs.in_column, 256)), 32));
  const std::string kind = packs.blocks.scales ? fmt::format("packed-int{}", packs.blocks.bits) : "gemv";
  KernelWriter kernel = kernel_with_lambdas(request, product, packs);
  kernel.declare(fmt::format(
      "struct Config {{\n  using Code = {};\n"
      "  static constexpr int kBits = {}, kWords = {}, kPacks = {}, kBlockPacks = {};\n"
      "  static constexpr int kRows = {}, kColumns = {}, kThreads = {}, kWidth = {}, kResults = {};\n"
      "  static constexpr bool kNormalizes = {};\n  static constexpr float kDepth = {}, kEpsilon = {:#.17g};\n}};",
      level_type_name(packs.blocks.codes.dtype()), packs.blocks.bits, packs.words, packs.in_column, packs.in_block,
      rows, columns, threads, packs.width, result_width(request), normalizes, product.k.value(),
      normalizes ? product.node->attributes().real("epsilon") : 0));
  kernel.statement(
      fmt::format("packed_product::run<Config>({}, {}, {}, read_a, read_gains, read_scale, read_zero_point, fetch, "
                  "finish);",
                  kernel.print(product.m), kernel.print(product.n), kernel.input_name(packs.blocks.codes)));
  return generated_tactic(fmt::format("{} {}x{}", kind, rows, columns), request.group,
                          {{.function = kernel.finish("packed_product", launch_bounds(threads)),
                            .blocks_x = ceil_div(product.n, columns),
                            .blocks_y = ceil_div(product.m, rows),
                            .threads = threads,
                            .condition = less_equal(product.m, rows == 1 ? 1 : kMostRows)}});
}

void propose(const Request& request, Tactics& tactics) {
  const ProductForm product = form_for({request.group.anchor, request.target});
  if (product.b.blocks && !request.product->computes_b) return;
  const std::optional<int64_t> rows = product.m.constant();
  for (const int64_t columns : rows ? Ints{4, 8, 2} : Ints{4}) {
    if (!rows) tactics.push_back(tactic_for(request, product, 1, columns));
    if (rows.value_or(0) <= kMostRows) {
      tactics.push_back(tactic_for(request, product, std::min(rows.value_or(kBlockRows), kBlockRows), columns));
    }
  }
}

bool has_few_rows_of_halves(const ProductForm& form) {
  return form.b.value.op() == Op::kConstant && form.b.value.rank() == 2 && is_half(form.b.dtype) &&
         form.b.value.element_count() != 0 && provably_multiple_of(form.k, kPackElements) && form.m.is_constant() &&
         form.m.value() <= kBlockRows;
}

bool supports(const Anchor& anchor) {
  if (anchor.is(Op::kNormedMatmul)) return has_few_rows_of_halves(form_for(anchor));
  if (!anchor.is(Op::kMatmul)) return false;
  if (!anchor.product->b.blocks) return has_few_rows_of_halves(*anchor.product);
  const Value codes = anchor.product->b.blocks->codes;
  return codes.element_count() != 0 && provably_multiple_of(codes.dim(2), kWordBytes);
}

}  // namespace

extern const Family kPackedProductFamily{
    .name = "packed",
    .supports = supports,
    .claims = [](const Anchor& anchor) { return anchor.is(Op::kNormedMatmul); },
    .propose = propose,
    .computes_operand = [](const Anchor& anchor, int operand) { return operand == 1 && form_for(anchor).b.blocks; },
    .takes_epilogue = true,
    .takes_pairs = true,
};

}  // namespace camshaft::cuda
