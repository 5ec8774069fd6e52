#include <limits>

#include "passes/pass_fixture.h"
#include "passes/pipeline.h"

namespace camshaft {
namespace {

using enum ScalarFunction;
constexpr DType kHalf = DType::kFloat16;
constexpr DType kSingle = DType::kFloat32;

class Precision : public PassTest {
 protected:
  void optimize_to_half(const Values& results) { optimize_and_compare(results, kHalf, 3e-3); }
  DType operand_type(int matmul) const { return all(Op::kMatmul).at(matmul).operand(1).dtype(); }
};

TEST_F(Precision, ActivationsAndWeightsAreHalfButBiasesAndResultsAreNot) {
  Value x = conv2d(input({2, 3, 6, 6}), 8, 3);
  for (int block = 0; block < 2; ++block) {
    const Value normed = affine(group_norm(x, 1, 2, 1e-5));
    x = x + conv2d(pad(normed * sigmoid(normed), {0, 1, 0, 0}, {0, 0, 0, 0}, 0.0), 8, 3);
  }
  optimize_to_half({conv2d(x, 2, 3)});
  EXPECT_EQ(count(kIdentity), 1);
  for (const Value map : all(Op::kMap)) EXPECT_EQ(map.dtype(), map == result().operand(0) ? kSingle : kHalf);
  for (const Value value : all(Op::kConstant)) {
    if (value.rank() > 0) {
      EXPECT_EQ(value.dtype(), value.dim(1) == 3 ? kHalf : kSingle);
    }
  }
}

TEST_F(Precision, AResidualStreamFromAnInputIsHalf) {
  Value x = input({4, 8});
  for (int block = 0; block < 3; ++block) x = max(x + linear(x, 8), 0.0);
  optimize_to_half({linear(x, 8)});
  EXPECT_EQ(count(kIdentity), 1);
}

TEST_F(Precision, BFloat16) {
  optimize_and_compare({linear(tanh(linear(input({4, 16}), 16)), 16)}, DType::kBFloat16, 2e-2);
  EXPECT_EQ(operand_type(1), DType::kBFloat16);
}

TEST_F(Precision, ANormReadsItsInputUnrounded) {
  const Value x = input({4, 16}) + 3000.0;
  optimize_to_half({linear(layer_norm(x, -1, 1e-5), 8)});
  EXPECT_EQ(only(Op::kNormalize).operand(0).dtype(), kSingle);
  EXPECT_EQ(only(Op::kNormalize).dtype(), kHalf);
}

TEST_F(Precision, SumsOfSquaresStayWide) {
  const Value x = linear(input({4, 16}, 300), 16);
  optimize_to_half({linear(x / sqrt(reduce(x * x, {1}, Combiner::kSum)), 8)});
  EXPECT_EQ(only(Op::kReduce).operand(0).dtype(), kSingle);
  EXPECT_EQ(operand_type(1), kHalf);
}

TEST_F(Precision, GuardConstantsSurvive) {
  const Value active = max(linear(input({4, 16}), 16), 0.0);
  optimize_to_half({linear(log(active + 1e-10), 8), linear(active / (active + 1e-9), 8)});
  EXPECT_EQ(operand_type(1), kHalf);
}

TEST_F(Precision, HugeMasksSurvive) {
  const Value mask = cast(input({4, 16}, 1, DType::kBool), kSingle) * double{std::numeric_limits<float>::lowest()};
  optimize_to_half({linear(softmax(linear(input({4, 16}), 16) + mask, -1), 8)});
  EXPECT_EQ(only(Op::kSoftmax).operand(0).dtype(), kSingle);
}

TEST_F(Precision, ProductsOfExtremeOperandsStayWide) {
  const Value x = input({4, 16});
  const Value positions = unsqueeze(cast(iota(graph_, symbolic(3000)), kSingle), 1);
  optimize_to_half({matmul(x, weights({16, 4}, 1e5)), matmul(x, weights({16, 4}, 1e-7)), linear(exp(x * 9.0), 4),
                    sin(matmul(positions, weights({1, 4})))});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(operand_type(i), kSingle);
}

TEST_F(Precision, EmbeddingsAreHalfButATableOfResultsIsExact) {
  const Value ids = input(tensor_of_ints(DType::kInt64, {3}, Ints{5, 900, 2}));
  optimize_to_half(
      {linear(layer_norm(gather(weights({1024, 64}), 0, {ids}), -1, 1e-5), 8), gather(weights({1024, 64}), 0, {ids})});
  EXPECT_EQ(all(Op::kGather).at(0).operand(0).dtype(), kHalf);
  EXPECT_EQ(all(Op::kGather).at(1).operand(0).dtype(), kSingle);
}

TEST_F(Precision, AModelStoredInHalfHasItsSquaresWidened) {
  const Tensor large = tensor_of_doubles(kHalf, {1, 2}, std::vector{3000.0, 4000.0});
  const Value x = input(large);
  graph_.set_results({x / sqrt(stored_as(reduce(x * x, {1}, Combiner::kSum), kHalf))});
  optimize(graph_, {});
  const Tensor normalized = interpret(graph_, {&large, 1}).at(0);
  EXPECT_EQ(normalized.dtype(), kHalf);
  EXPECT_NEAR(to_doubles(normalized)[1], 0.8, 1e-3);
}

TEST_F(Precision, AnExplicitCastStillRounds) {
  optimize_and_compare({cast(cast(input({64}), kHalf), kSingle) + 1.0}, kSingle, 0);
  EXPECT_EQ(count(kCast), 1);
}

}  // namespace
}  // namespace camshaft
