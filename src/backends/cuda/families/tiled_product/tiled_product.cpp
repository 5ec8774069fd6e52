// The general path of matmul and conv. A convolution is a batch of products, one for each of its groups.
#include "backends/cuda/families/family.h"
#include "backends/cuda/product/window_taps.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

// As in tiled_product.cuh.
constexpr int kTile = 64;
constexpr int kThreads = 256;

/// The kernel's loops, and what it reads in them.
struct Loops {
  Loops(const Dim& batch_count, const Dim& row_count, const Dim& column_count, const Dim& depth_count)
      : batches(batch_count), rows(row_count), columns(column_count), depth(depth_count) {}

  Dim batches, rows, columns, depth;
  Dim batch = Dim::index("batch", batches);
  Dim row = Dim::index("row", rows);
  Dim column = Dim::index("column", columns);
  Dim k = Dim::index("k", depth);
  Reader a{.name = "read_a", .indices = {batch, row, k}};
  Reader b{.name = "read_b", .indices = {batch, column, k}};
  Dim position;
};

Dims followed_by(Dims dims, const Dims& more) {
  dims.insert(dims.end(), more.begin(), more.end());
  return dims;
}

Loops matmul_loops(const Product& matmul) {
  const Dims& dims = matmul.node->result().dims();
  const Dims leading(dims.begin(), dims.end() - 2);
  Loops loops(matmul.batch, matmul.m, matmul.n, matmul.k);
  loops.a.coordinates = followed_by(delinearize(loops.batch, leading), {loops.row, loops.k});
  loops.b.coordinates = followed_by(delinearize(loops.batch, leading), {loops.column, loops.k});
  loops.position = linearize({loops.batch, loops.row, loops.column}, {loops.batches, loops.rows, loops.columns});
  return loops;
}

Loops convolution_loops(const Product& conv) {
  const Convolution& convolution = conv.convolution.value();
  const int64_t groups = conv.groups;
  const Dims pixels = followed_by({conv.batch}, convolution.output);
  const Dims filter = followed_by(to_dims(convolution.window.size), {conv.k});
  Loops loops(groups, conv.rows(), conv.n, product(filter));

  const Dim group = groups == 1 ? 0 : loops.batch;
  Dims tap = delinearize(loops.k, filter);
  const Dim channel = tap.back();
  tap.pop_back();
  const TapSource source = source_of_tap(*conv.node, delinearize(loops.row, pixels), tap);
  loops.a.coordinates = followed_by(source.pixel, {group * conv.k + channel});
  loops.a.condition = source.is_inside;
  loops.b.coordinates = convolution.is_transposed
                            ? followed_by(followed_by({group * conv.k + channel}, tap), {loops.column})
                            : followed_by(followed_by({group * loops.columns + loops.column}, tap), {channel});
  loops.position = linearize({loops.row, group, loops.column}, {loops.rows, groups, loops.columns});
  return loops;
}

void propose(const Request& request, Tactics& tactics) {
  const Product& product = *request.product;
  Loops loops = product.convolution ? convolution_loops(product) : matmul_loops(product);
  loops.a.value = product.a.value;
  loops.b.value = product.b.value;

  KernelWriter kernel(request.group, request.target, "tiled_product.cuh");
  kernel.define(loops.a);
  kernel.define(loops.b);
  kernel.define_epilogue({loops.batch, loops.row, loops.column}, Lanes(), loops.position);
  kernel.statement(fmt::format("tiled_product<{}>({}, {}, {}, read_a, read_b, fetch, finish);",
                               register_type_name(product.sum_dtype), kernel.print(loops.rows),
                               kernel.print(loops.columns), kernel.print(loops.depth)));
  const Dim blocks = loops.batches * ceil_div(loops.rows, kTile) * ceil_div(loops.columns, kTile);
  tactics.push_back(generated_tactic(
      "tiled product", request.group,
      {{.function = kernel.finish("product", launch_bounds(kThreads)), .blocks_x = blocks, .threads = kThreads}}));
}

}  // namespace

extern const Family kTiledProductFamily{
    .name = "tiled product",
    .supports =
        [](const Anchor& anchor) {
          return anchor.product && !anchor.product->is_depthwise() && anchor.product->a.dtype != kFloat8;
        },
    .propose = propose,
    .reads_strided = reads_matrix,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
