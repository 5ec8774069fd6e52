#include <cmath>
#include <limits>

#include "passes/pass_fixture.h"
#include "passes/pipeline.h"

namespace camshaft {
namespace {

using enum ScalarFunction;
using Activations = PassTest;
using Norms = PassTest;

Value mean(Value x, const Ints& axes) { return reduce(x, axes, Combiner::kMean); }

Value spelled_layer_norm(Value x, const Ints& axes) {
  const Value deviation = x - mean(x, axes);
  return deviation / sqrt(mean(pow(deviation, 2.0), axes) + 1e-5);
}

TEST_F(Activations, GeluInAnyGrouping) {
  const Value x = input({3, 50}, 2);
  const Value gate = erf(x / 1.4142135381698608) + 1.0;
  const Value inner = 0.7978845608 * (x + 0.044715 * pow(x, 3.0));
  optimize_and_compare({x * gate * 0.5, 0.5 * x * gate, x * (gate / 2.0), 0.5 * x * (1.0 + tanh(inner)),
                        0.5 * x * (1.0 + tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x)))});
  EXPECT_EQ(count(Op::kMap), 2);
  EXPECT_TRUE(result(0).is_map(kGelu));
  EXPECT_TRUE(result(3).is_map(kGeluTanh));
}

TEST_F(Activations, NearlyGeluIsNot) {
  const Value x = input({50}, 2);
  optimize_and_compare({x * (erf(x / 1.41) + 1.0) * 0.5, input({50}) * (erf(x / std::sqrt(2.0)) + 1.0) * 0.5});
  EXPECT_EQ(count(kGelu), 0);
}

TEST_F(Activations, GeluInDoublePrecisionNeedsAllTheDigits) {
  const Value x = input({50}, 2, DType::kFloat64);
  const auto gelu = [&](double root_two) { return x * (erf(x / root_two) + 1.0) * 0.5; };
  optimize_and_compare({gelu(std::sqrt(2.0)), gelu(std::sqrt(2.0F))}, DType::kFloat32, 1e-14);
  EXPECT_TRUE(result(0).is_map(kGelu));
  EXPECT_FALSE(result(1).is_map(kGelu));
}

TEST_F(Activations, SumOverRepeatsIsNotSoftmax) {
  const Value x = input({4, 1});
  const Value weights = exp(x - reduce(x, {1}, Combiner::kMax));
  optimize_and_compare({weights / reduce(broadcast(weights, {4, 3}), {1}, Combiner::kSum)});
  EXPECT_EQ(count(Op::kSoftmax), 0);
}

TEST_F(Activations, SoftmaxAlongOneAxis) {
  const Value x = input({symbolic(3), 4, 5});
  const Value shifted = x - reduce(x, {1}, Combiner::kMax);
  const Value total = reduce(exp(shifted), {1}, Combiner::kSum);
  optimize_and_compare(
      {exp(shifted) / total, shifted - log(total), exp(shifted) / reduce(exp(shifted), {2}, Combiner::kSum)});
  EXPECT_EQ(count(Op::kSoftmax), 2);
  EXPECT_TRUE(result(2).is_map(kDiv));
}

TEST_F(Norms, LayerAndRmsNorms) {
  const Value x = input({symbolic(2), symbolic(3), 16});
  const Value average = mean(x, {2});
  optimize_and_compare({spelled_layer_norm(x, {2}), x * (1.0 / sqrt(mean(x * x, {2}) + 1e-6)),
                        (x - average) * rsqrt(mean(x * x, {2}) - average * average + 1e-3),
                        x / sqrt(reduce(x * x, {2}, Combiner::kSum) / 16.0 + 1e-2)});
  EXPECT_EQ(count(Op::kNormalize), 4);
  EXPECT_EQ(count(Op::kMap) + count(Op::kReduce), 0);
}

TEST_F(Norms, NearMissesAreNotLayerNorms) {
  const Value x = input({4, 4});
  const Value deviation = x - mean(x, {0});
  optimize_and_compare({deviation / sqrt(mean(deviation * deviation, {1}) + 1e-5), x / (sqrt(mean(x * x, {1})) + 0.1),
                        input({4, 4}) * rsqrt(mean(x * x, {1}) + 0.1)});
  EXPECT_FALSE(only(Op::kNormalize).node().attributes().flag("centered"));
}

TEST_F(Norms, NormsOfChannelsFirstImagesRunChannelsLast) {
  const Value x = conv2d(input({2, 3, symbolic(5), symbolic(4)}), 8, 3);
  optimize_and_compare({conv2d(spelled_layer_norm(conv2d(spelled_layer_norm(x, {1}), 8, 3), {2, 3}), 2, 3)});
  EXPECT_EQ(count(Op::kNormalize), 1);
  EXPECT_EQ(count(Op::kGroupNorm), 1);
  EXPECT_EQ(count(Op::kTranspose), 2);
}

TEST_F(Norms, GroupNormFromReshapedInstanceNorm) {
  const Value x = input({symbolic(2), 8, symbolic(3), symbolic(5)});
  const Value grouped = reshape(x, {x.dim(0), 4, x.dim(2) * x.dim(3) * 2});
  optimize_and_compare({reshape(group_norm(grouped, 1, 4, 1e-5F) * 1.0 + 0.0, x.dims()),
                        reshape(spelled_layer_norm(grouped, {2}), x.dims())});
  EXPECT_EQ(only(Op::kGroupNorm).operand(0), x);
  EXPECT_EQ(count(Op::kReshape), 0);
}

TEST_F(Norms, GroupsThatSplitAChannelStayReshaped) {
  const Value x = input({2, 6, 4, 4});
  optimize_and_compare({reshape(group_norm(reshape(x, {2, 4, 24}), 1, 4, 1e-5), x.dims())});
  EXPECT_EQ(only(Op::kGroupNorm).rank(), 3);
}

class Attention : public PassTest {
 protected:
  Value heads_of(int64_t heads) {
    return transpose(reshape(linear(tokens_, heads * 8), {batch_, length_, heads, 8}), {0, 2, 1, 3});
  }
  Value scores() { return matmul(heads_of(4), transpose(heads_of(4), {0, 1, 3, 2})); }
  Value key_mask() { return input({batch_, 1, 1, length_}, 1, DType::kBool); }
  Value joined(Value mixed) { return linear(reshape(transpose(mixed, {0, 2, 1, 3}), {batch_, length_, 32}), 8); }
  Value mixed_by(Value weights) { return joined(matmul(weights, heads_of(4))); }

  /// One product for q, k and v, the attention, and the output's product.
  void expect_fused(Value output) {
    optimize_and_compare({output});
    EXPECT_EQ(count(Op::kAttention), 1);
    EXPECT_EQ(count(Op::kMatmul), 2);
    EXPECT_EQ(count(Op::kTranspose), 0);
  }
  void expect_unfused(const Values& outputs) {
    optimize_and_compare(outputs);
    EXPECT_EQ(count(Op::kAttention), 0);
  }
  Value bias() const { return only(Op::kAttention).operand(3).operand(0); }

  Dim batch_ = symbolic(9);
  Dim length_ = symbolic(3);
  Value tokens_ = input({batch_, length_, 16});
};

TEST_F(Attention, ScaledScoresAndAnAdditiveMask) {
  expect_fused(mixed_by(softmax(scores() / std::sqrt(8.0) + cast(key_mask(), DType::kFloat32) * -3.0, -1)));
  EXPECT_NEAR(only(Op::kAttention).node().attributes().real("scale"), 1 / std::sqrt(8.0), 1e-7);
  EXPECT_EQ(bias().element_count(), batch_ * length_);
}

TEST_F(Attention, ScaledOperandsAndKeysTransposedInThreeAxes) {
  const Value flat = transpose(reshape(heads_of(4), {batch_ * 4, length_, 8}), {0, 2, 1});
  const Value keys = reshape(flat, {batch_, 4, 8, length_});
  expect_fused(mixed_by(softmax(matmul(heads_of(4) * 0.6, keys * 0.6), -1)));
  EXPECT_EQ(count(kMul), 0);
}

TEST_F(Attention, InfiniteMaskWithItsNanGuard) {
  const Value weights = softmax(select(key_mask(), scores(), -std::numeric_limits<double>::infinity()), -1);
  expect_fused(mixed_by(select(is_nan(weights), 0.0, weights)));
  EXPECT_TRUE(only(Op::kAttention).node().attributes().flag("zero_masked_rows"));
  EXPECT_EQ(bias().element_count(), batch_ * length_);
}

TEST_F(Attention, FiniteFillKeepsFullyMaskedRowsUniform) {
  expect_fused(mixed_by(softmax(select(key_mask(), -1e4, scores() * 0.3 + weights({4, 1, 1})), -1)));
}

TEST_F(Attention, KeysAndValuesWhoseLengthsAreDifferentSymbols) {
  const Value keys = input({batch_, 4, 8, symbolic(5)});
  optimize_and_compare({matmul(softmax(matmul(heads_of(4), keys), -1), input({batch_, 4, symbolic(5), 6}))});
  EXPECT_EQ(count(Op::kAttention), 1);
}

TEST_F(Attention, BatchAndHeadsInOneAxis) {
  const auto flat = [&] { return reshape(heads_of(4), {batch_ * 4, length_, 8}); };
  const Value raw = matmul(flat(), transpose(flat(), {0, 2, 1}));
  const Value masked = reshape(raw, {batch_, 4, length_, length_}) + input({batch_, 1, length_, length_});
  const Value mixed = matmul(softmax(reshape(masked, raw.dims()), -1), flat());
  expect_fused(joined(reshape(mixed, {batch_, 4, length_, 8})));
}

TEST_F(Attention, GroupedHeads) {
  const auto repeated = [&] {
    return reshape(broadcast(unsqueeze(heads_of(2), 2), {batch_, 2, 2, length_, 8}), {batch_, 4, length_, 8});
  };
  const Value raw = matmul(heads_of(4), transpose(repeated(), {0, 1, 3, 2}) * 0.3);
  expect_fused(joined(matmul(softmax(raw, -1), repeated())));
  EXPECT_EQ(only(Op::kAttention).operand(1).dim(2), 2);
}

TEST_F(Attention, HeadsRepeatedInTurnAreNotGroups) {
  const auto tiled = [&] {
    return reshape(broadcast(unsqueeze(heads_of(2), 1), {batch_, 2, 2, length_, 8}), {batch_, 4, length_, 8});
  };
  optimize_and_compare({matmul(softmax(matmul(heads_of(4), transpose(tiled(), {0, 1, 3, 2})), -1), tiled())});
  EXPECT_EQ(only(Op::kAttention).operand(1).dim(2), 4);
}

TEST_F(Attention, NotWhenTheWeightsAreAResult) {
  const Value weights = softmax(scores(), -1);
  expect_unfused({mixed_by(weights), weights});
}

TEST_F(Attention, NotWithASoftmaxOverQueries) { expect_unfused({mixed_by(softmax(scores(), -2))}); }

TEST_F(Attention, NotWithAFillThatKeepsWeight) {
  expect_unfused({mixed_by(softmax(select(key_mask(), scores(), -2.0), -1))});
}

TEST_F(Attention, NotWithAFillThatAnEarlierMaskMayUndercut) {
  const auto filled = [&](Value masked) { return mixed_by(softmax(select(key_mask(), masked, -1e4), -1)); };
  expect_unfused({filled(scores() + cast(key_mask(), DType::kFloat32) * -1e9),
                  filled(select(key_mask(), scores(), -std::numeric_limits<double>::infinity()))});
}

TEST_F(Attention, OnlyTheClassTokenIsComputedAtTheEnd) {
  const Value stream = linear(tokens_, 8) + mixed_by(softmax(scores() + input({length_, length_}), -1));
  const Value last = layer_norm(stream + linear(tanh(linear(layer_norm(stream, -1, 1e-5), 24)), 8), -1, 1e-5);
  optimize_and_compare({gather(last, 1, {integer_scalar(graph_, DType::kInt64, 0)})});
  EXPECT_EQ(only(Op::kAttention).dim(1), 1);
  for (const Value norm : all(Op::kNormalize)) EXPECT_EQ(norm.element_count(), batch_ * 8);
}

TEST_F(Attention, ExpandsIntoWhatIsClaimed) {
  expect_fused(mixed_by(softmax(scores(), -1)));
  expand_composites(graph_, [](const Node& node) { return node.op() == Op::kSoftmax; });
  EXPECT_EQ(count(Op::kAttention), 0);
  EXPECT_EQ(count(Op::kSoftmax), 1);
  expand_composites(graph_, [](const Node&) { return false; });
  EXPECT_EQ(count(Op::kSoftmax), 0);
}

}  // namespace
}  // namespace camshaft
