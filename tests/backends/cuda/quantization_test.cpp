// The GPU's lowering of quantized graphs, run by the interpreter.
#include "ir/quantization.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "backends/cuda/lowering/lowering.h"
#include "ir/builder.h"
#include "ir/verify.h"
#include "reference/interpreter.h"

namespace camshaft::cuda {
namespace {

class QuantizedLowering : public testing::Test {
 protected:
  Tensor bytes(DType dtype, const Shape& shape) {
    Tensor tensor(dtype, shape);
    std::generate_n(static_cast<uint8_t*>(tensor.data()), tensor.size_bytes(), [&] { return random_(); });
    return tensor;
  }

  Value input(DType dtype, const Shape& shape) {
    arguments_.push_back(bytes(dtype, shape));
    return graph_.add_parameter({dtype, to_dims(shape)});
  }

  Value level(DType dtype, int number) { return scalar(graph_, dtype, number); }

  Value convolution(Value image, Value zero_point, const Window& window) {
    Shape shape = window.size;
    shape.insert(shape.begin(), 12);
    shape.push_back(image.dim(-1).value());
    const Value filters = constant(graph_, bytes(DType::kUInt8, shape));
    const Value plain = conv(cast(image, DType::kInt32), cast(filters, DType::kInt32), window, 1);
    return integer_product_like(plain.node(), {image, filters, zero_point, level(DType::kUInt8, 128)});
  }

  void expect_same_in_bytes(Value result) {
    graph_.set_results({result});
    const Tensor wanted = interpret(graph_, arguments_).front();
    lower_for_cuda(graph_, typical_target(86));
    verify_graph(graph_);
    const auto is_integer_product = [](const Node* node) { return node->op() >= Op::kIntegerMatmul; };
    EXPECT_EQ(std::ranges::count_if(graph_.ordered_nodes(), is_integer_product), 1);
    EXPECT_EQ(to_ints(interpret(graph_, arguments_).front()), to_ints(wanted));
  }

  Graph graph_;

 private:
  std::mt19937 random_;
  Tensors arguments_;
};

TEST_F(QuantizedLowering, PaddingStandsForTheZeroPoint) {
  const Window window{{3, 5}, {1, 2}, {2, 1}, {2, 1}, {3, 4}};
  expect_same_in_bytes(convolution(input(DType::kUInt8, {2, 6, 9, 16}), level(DType::kUInt8, 131), window));
}

TEST_F(QuantizedLowering, AWindowMayOverhangBothEndsOrLieOnThePadding) {
  const Window window{{5, 2}, {1, 1}, {1, 1}, {2, 3}, {2, 4}};
  const Value image = input(DType::kInt8, {1, 2, 1, 16});
  expect_same_in_bytes(convolution(image, input(DType::kInt8, {}), window));
}

TEST_F(QuantizedLowering, BothFactorsMayHaveZeroPoints) {
  const Value rows = input(DType::kUInt8, {5, 32});
  const Value weights = constant(graph_, bytes(DType::kUInt8, {11, 32}));
  const IntegerFactors factors{rows, weights, input(DType::kUInt8, {}), constant(graph_, bytes(DType::kUInt8, {11}))};
  expect_same_in_bytes(integer_product_like(matmul_transposed(rows, weights).node(), factors));
}

TEST_F(QuantizedLowering, AnEpilogueRoundsTiesToEvenAndSaturates) {
  const Window window{{1}, {1}, {1}, {0}, {0}};
  const Value sums = convolution(input(DType::kInt8, {1, 200, 16}), level(DType::kInt8, -128), window);
  const Value halves = cast(sums / 256, DType::kFloat32);
  expect_same_in_bytes(quantize(halves, {scalar(graph_, DType::kFloat32, 2), level(DType::kInt8, -3)}));
}

}  // namespace
}  // namespace camshaft::cuda
