// The general path of matmul and conv. A convolution is a batch of products, one for each of its groups.
#include "backends/cuda/product/window_taps.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

// As in tiled_product.cuh.
constexpr int kTile = 64;
constexpr int kThreads = 256;

struct Product {
  Product(const Dim& batch_count, const Dim& row_count, const Dim& column_count, const Dim& depth_count)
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

Product describe_matmul(const Node& node) {
  const Value result = node.result();
  const Dims leading(result.dims().begin(), result.dims().end() - 2);
  Product sizes(product(leading), result.dim(-2), result.dim(-1), node.operand(0).dim(-1));
  sizes.a.coordinates = followed_by(delinearize(sizes.batch, leading), {sizes.row, sizes.k});
  sizes.b.coordinates = followed_by(delinearize(sizes.batch, leading), {sizes.column, sizes.k});
  sizes.position = linearize({sizes.batch, sizes.row, sizes.column}, {sizes.batches, sizes.rows, sizes.columns});
  return sizes;
}

Product describe_conv(const Node& node) {
  const int64_t groups = node.attributes().integer("groups");
  const Dims pixels(node.result().dims().begin(), node.result().dims().end() - 1);
  const Dim channels = node.operand(0).dim(-1) / groups;
  const Dims filter = followed_by(to_dims(window_of(node).size), {channels});
  Product sizes(groups, product(pixels), node.result().dim(-1) / groups, product(filter));

  const Dim group = groups == 1 ? 0 : sizes.batch;
  Dims tap = delinearize(sizes.k, filter);
  const Dim channel = tap.back();
  tap.pop_back();
  const TapSource source = source_of_tap(node, delinearize(sizes.row, pixels), tap);
  sizes.a.coordinates = followed_by(source.pixel, {group * channels + channel});
  sizes.a.condition = source.is_inside;
  sizes.b.coordinates = node.attributes().flag("transposed")
                            ? followed_by(followed_by({group * channels + channel}, tap), {sizes.column})
                            : followed_by(followed_by({group * sizes.columns + sizes.column}, tap), {channel});
  sizes.position = linearize({sizes.row, group, sizes.column}, {sizes.rows, groups, sizes.columns});
  return sizes;
}

}  // namespace

void propose_tiled_product(const KernelGroup& group, const Target& target, Tactics& tactics) {
  const Node& node = *group.anchor;
  Product sizes = node.op() == Op::kMatmul ? describe_matmul(node) : describe_conv(node);
  sizes.a.value = node.operand(0);
  sizes.b.value = node.operand(1);

  KernelWriter kernel(group, target, "tiled_product.cuh");
  kernel.define(sizes.a);
  kernel.define(sizes.b);
  kernel.define_epilogue({sizes.batch, sizes.row, sizes.column}, Lanes(), sizes.position);
  kernel.statement(fmt::format("tiled_product<{}>({}, {}, {}, read_a, read_b, fetch, finish);",
                               register_type_name(node.result().dtype()), kernel.print(sizes.rows),
                               kernel.print(sizes.columns), kernel.print(sizes.depth)));
  const Dim blocks = sizes.batches * ceil_div(sizes.rows, kTile) * ceil_div(sizes.columns, kTile);
  tactics.push_back(generated_tactic(
      "tiled product", group,
      {{.function = kernel.finish("product", launch_bounds(kThreads)), .blocks_x = blocks, .threads = kThreads}}));
}

}  // namespace camshaft::cuda
