#include "backends/cuda/product/product.h"

#include <algorithm>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {
namespace {

FactorPlace place_in(const KernelGroup& group, Value input, MatrixLayout layout, Dim offset = 0) {
  return {std::move(layout), slot_of(group, input), std::move(offset), input.op() == Op::kConstant};
}

std::optional<FactorPlace> place_of_matrix(const KernelGroup& group, Value matrix) {
  const auto view = strided_view(matrix, group);
  const auto layout = view ? matrix_layout(matrix.dims(), *view) : std::nullopt;
  return layout ? std::optional(place_in(group, view->base, *layout, view->offset)) : std::nullopt;
}

void place_matmul(const KernelGroup& group, Product& product) {
  product.computes_a = !strided_view(product.a.value, group);
  if (product.computes_a) product.prologue = channel_transform(group);
  product.a_place = product.prologue
                        ? place_in(group, product.prologue->source, {.leading_stride = product.prologue->row_stride})
                        : place_of_matrix(group, product.a.value);
  product.computes_b = !strided_view(product.b.value, group);
  product.b_place = place_of_matrix(group, product.b.value);
}

void place_convolution(const KernelGroup& group, Product& product) {
  const Value image = product.a.value;
  const StridedView view = strided_view(image, group).value();
  if (const std::optional<Dim> stride = camshaft::row_stride(image.dims(), view.strides)) {
    const Dim pixels = camshaft::product(product.convolution.value().input);
    product.a_place =
        place_in(group, view.base, {.leading_stride = *stride, .batch_stride = pixels * *stride}, view.offset);
  }
  if (const Value weights = product.b.value; std::ranges::count(group.inputs, weights) > 0)
    product.b_place =
        place_in(group, weights, {.leading_stride = camshaft::product(std::span(weights.dims()).subspan(1))});
}

}  // namespace

int Product::result_pack() const {
  const size_t bytes_of_two = size_of(result.dtype) * (has_pairs ? 1 : 2);
  if (bytes_of_two == 2 * sizeof(float)) return kPackElements / 2;
  return bytes_of_two <= 2 && n.value() % (2 * kPackElements) == 0 ? 2 * kPackElements : kPackElements;
}

std::shared_ptr<const Product> describe_product(const KernelGroup& group, bool allows_tf32) {
  std::optional<ProductForm> form = group.anchor != nullptr ? form_of(*group.anchor) : std::nullopt;
  if (!form) return nullptr;
  Product product{*std::move(form)};
  if (product.convolution) {
    place_convolution(group, product);
  } else {
    place_matmul(group, product);
  }
  product.epilogue = describe_epilogue(group, product.a_place ? group.inputs[product.a_place->slot] : Value());
  product.allows_tf32 = allows_tf32;
  product.has_pairs = !group.pairs.empty();
  if (group.summary != nullptr) product.summary = summary_of(product, *group.summary);
  product.result = {group.outputs.front().dtype(),
                    row_stride(group.output_spacing, product.rows(), product.columns() / (product.has_pairs ? 2 : 1))};
  return std::make_shared<const Product>(std::move(product));
}

}  // namespace camshaft::cuda
