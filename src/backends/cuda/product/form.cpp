#include "backends/cuda/product/form.h"

#include <algorithm>

#include "base/dtypes.h"

namespace camshaft::cuda {
namespace {

Dims spatial_dims(Value image) { return {image.dims().begin() + 1, image.dims().end() - 1}; }

}  // namespace

std::optional<ProductForm> form_of(const Node& node) {
  if (node.op() != Op::kMatmul && node.op() != Op::kConv && !is_level_product(node.op())) return std::nullopt;
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  const Value result = node.result();
  ProductForm form{.node = &node,
                   .a = {a, a.dtype()},
                   .b = {b, b.dtype()},
                   .sum_dtype = compute_type(result.dtype()),
                   .result_dtype = result.dtype()};
  const auto is_stored = [](Value x) { return x.op() == Op::kConstant; };
  if (b.op() == Op::kDequantizeBlocks && std::ranges::all_of(b.node().operands(), is_stored)) {
    form.b.blocks = QuantizedBlocks::of(b.node());
  }
  if (is_convolution(node.op())) {
    form.groups = node.attributes().integer("groups");
    form.convolution = {window_of(node), spatial_dims(a), spatial_dims(result), node.attributes().flag("transposed"),
                        is_depthwise(node)};
    form.batch = result.dim(0);
    form.m = product(form.convolution->output);
  } else {
    form.batch = product(std::span(result.dims()).first(result.rank() - 2));
    form.m = result.dim(-2);
  }
  form.n = result.dim(-1) / form.groups;
  form.k = a.dim(-1) / form.groups;
  return form;
}

bool is_depthwise(const Node& conv) {
  const int64_t groups = conv.attributes().integer("groups");
  return conv.operand(0).dim(-1) == groups && conv.result().dim(-1) == groups && !is_level_product(conv.op()) &&
         is_float(conv.result().dtype());
}

}  // namespace camshaft::cuda
