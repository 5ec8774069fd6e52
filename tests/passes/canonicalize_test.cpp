#include <cmath>

#include "ir/matcher.h"
#include "ir/rewriter.h"
#include "passes/pass_fixture.h"
#include "passes/pipeline.h"

namespace camshaft {
namespace {

using enum ScalarFunction;
using Matcher = PassTest;
using Rewriting = PassTest;
using Arithmetic = PassTest;
using Folding = PassTest;
using Indexing = PassTest;

TEST_F(Matcher, BacktracksOverOperandOrdersAndSeesThroughBroadcasts) {
  const Value a = input({2, 3});
  const Value b = input({2, 3});
  const match::Any x;
  const match::Any y;
  const match::Scalar factor;
  const auto found = match::at((a + b) * broadcast(exp(reduce(b, {1}, Combiner::kMean)), {2, 3}) * 3.0,
                               factor * (match::exp(match::Mean(x)) * (x + y)));
  ASSERT_TRUE(found);
  EXPECT_EQ(found->value(x), b);
  EXPECT_EQ(found->value(y), a);
  EXPECT_EQ(found->scalar(factor), 3);
  EXPECT_FALSE(match::at(a * b, x * x));
  EXPECT_FALSE(match::at(a - 1.0, 1.0 - x));
}

TEST_F(Rewriting, AdaptsStorageAndDiscardsWhatIsNotUsed) {
  const Value x = input({4});
  const Value narrow = -x;
  narrow.node().set_dtype(0, DType::kFloat16);
  graph_.set_results({narrow});
  const auto subtract = [&](Rewriter& rewriter, Value root) {
    if (!root.is_map(kNeg)) return Outcome::no_match();
    exp(x);
    return rewriter.replace(root, 0.0 - x);
  };
  EXPECT_TRUE(apply_rules(graph_, {{"subtract", subtract}}));
  EXPECT_TRUE(result().is_map(kSub));
  EXPECT_EQ(result().dtype(), DType::kFloat16);
  EXPECT_TRUE(x.has_one_use());
}

TEST_F(Rewriting, DeclinesAReplacementThatMayHaveAnotherShape) {
  const Value x = -input({4});
  graph_.set_results({x});
  for (const Dim& extent : {Dim(5), symbolic(4)}) {
    EXPECT_FALSE(Rewriter(graph_).replace(x, input({extent})).is_replaced());
    EXPECT_EQ(result(), x);
  }
}

TEST_F(Rewriting, HandsOriginsOn) {
  Value x = input({2, 8});
  const auto scope = [&](std::string name) {
    return Graph::OriginScope(graph_, {std::make_shared<Origin>(Origin{.name = std::move(name)})});
  };
  Value gate = (scope("erf"), erf(x / std::sqrt(2.0)) + 1.0);
  optimize_and_compare({(scope("mul"), x * gate * 0.5)});
  ASSERT_EQ(result().node().origins().size(), 2);
  EXPECT_EQ(result().node().origins()[0]->name, "mul");
  EXPECT_EQ(result().node().origins()[1]->name, "erf");
}

TEST_F(Rewriting, EntersRegions) {
  Regions branches;
  for (const double factor : {1.0, 2.0}) {
    Graph& branch = *branches.emplace_back(std::make_unique<Graph>());
    branch.set_results({pow(branch.add_parameter({DType::kFloat32, {4}}) * factor, 2.0)});
  }
  const Values operands{input({}, 1, DType::kBool), input({4})};
  optimize_and_compare(
      graph_.add(Op::kIf, operands, {{"defines", Dims{}}}, {operands[1].type()}, std::move(branches)).results());
  const Graph& first = *result().node().regions()[0];
  EXPECT_TRUE(first.results()[0].is_map(kMul));
  EXPECT_EQ(first.results()[0].operand(0), first.parameters()[0]);
}

TEST_F(Rewriting, CopesWithAVeryDeepGraph) {
  Value x = transpose(input({2, 3}), {1, 0});
  for (int i = 0; i < 20000; ++i) x = tanh(x * 1.0 + x);
  optimize_and_compare({transpose(x, {1, 0})});
  EXPECT_EQ(count(Op::kTranspose), 0);
  EXPECT_EQ(count(Op::kMap), 40000);
}

TEST_F(Arithmetic, NeutralOperandsGo) {
  const Value x = input({symbolic(3), 4});
  const Value ones = constant(graph_, tensor_of_doubles(DType::kFloat32, {4}, std::vector(4, 1.0)));
  optimize_and_compare({-(-pow((0.0 + ones * x - 0.0) / 1.0, 1.0))});
  EXPECT_EQ(result(), x);
}

TEST_F(Arithmetic, WhatDiffersForNanOrInfinityStays) {
  const Value x = input(tensor_of_doubles(DType::kFloat32, {3}, std::vector<double>{NAN, INFINITY, 2}));
  optimize_and_compare({x * 0.0, x - x, x / x, x / 0.0, x / 1e-39});
  EXPECT_EQ(count(Op::kMap), 5);
  EXPECT_EQ(count(kDiv), 3);
}

TEST_F(Arithmetic, DivisionAndSquaresBecomeProducts) {
  const Value x = input({2, 4});
  optimize_and_compare({pow(x, 2.0) / 3.0, x / sqrt(reduce(x * x, {1}, Combiner::kSum))});
  EXPECT_EQ(count(kDiv) + count(kPow) + count(kSqrt), 0);
  EXPECT_EQ(count(kMul), 3);
}

TEST_F(Arithmetic, DivisionStaysWhereTheLastBitMatters) {
  const Value multiples = cast(iota(graph_, symbolic(2000)), DType::kFloat32) * 41.0;
  const Value counts = input({8}, 100, DType::kInt32);
  optimize_and_compare(
      {floor(multiples / 41.0), cast(multiples / sqrt(multiples), DType::kInt64), counts / 3, floor(multiples / 4.0)},
      DType::kFloat32, 0);
  EXPECT_EQ(count(kDiv), 3);
}

TEST_F(Arithmetic, MapsComeBeforeBroadcasts) {
  const Dims dims{symbolic(3), 5, 4};
  optimize_and_compare({exp(broadcast(input({4}), dims)) * 2.0});
  ASSERT_EQ(result().op(), Op::kBroadcast);
  EXPECT_EQ(result().operand(0).element_count(), 4);
}

TEST_F(Folding, StandardizedWeightsBecomeOneConstant) {
  const Value raw = weights({300, 400});
  const Value centered = raw - reduce(raw, {1}, Combiner::kMean);
  const Value standard = centered / sqrt(reduce(centered * centered, {1}, Combiner::kMean) + 1e-5);
  optimize_and_compare({matmul(input({2, 300}), standard)});
  EXPECT_EQ(graph_.ordered_nodes().size(), 3);
  EXPECT_EQ(only(Op::kConstant).dims(), Dims({400, 300}));
}

TEST_F(Folding, LargeMasksAndBroadcastsAreNotStored) {
  const Dims dims{600, 600};
  optimize_and_compare({select(less(iota(graph_, dims, 0), iota(graph_, dims, 1)), input(dims), weights({600}))});
  for (const Value value : all(Op::kConstant)) EXPECT_LE(value.element_count().value(), 600);
}

TEST_F(Folding, QuantizedWeightsStayQuantizedButAreTransposed) {
  const Value dequantized = cast(weights({64, 48}, 30, DType::kInt8), DType::kFloat32) * weights({48});
  optimize_and_compare({matmul(input({2, 64}), dequantized)});
  EXPECT_EQ(count(kCast), 1);
  EXPECT_EQ(count(Op::kTranspose), 0);
}

TEST_F(Folding, AFailureIsLeftToRunTime) {
  graph_.set_results({gather(weights({4}), 0, {indices({1, 9})})});
  simplify(graph_);
  EXPECT_EQ(count(Op::kGather), 1);
}

TEST_F(Folding, EqualWorkIsMergedButRandomKeysAreNot) {
  const Value x = input({4});
  const Tensor bias = *constant_of(weights({4}));
  graph_.set_results({x + constant(graph_, bias), x + constant(graph_, copy_of(bias)), x + weights({4}),
                      random_key(graph_), random_key(graph_)});
  simplify(graph_);
  EXPECT_EQ(result(0), result(1));
  EXPECT_NE(result(0), result(2));
  EXPECT_NE(result(3), result(4));
}

TEST_F(Indexing, EvenlySpacedGathersAreSlices) {
  const Value x = input({2, symbolic(9), 3});
  optimize_and_compare({gather(x, 1, {integer_scalar(graph_, DType::kInt64, -1)}), gather(x, 1, {indices({1, 4, 7})}),
                        gather(x, 1, {indices({-1, -3})}), gather(x, 1, {indices({2, 2})}),
                        gather(x, 1, {indices({0, 1, 3})}), gather(x, 1, {indices({-1, 0, 1})})},
                       DType::kFloat32, 0);
  EXPECT_EQ(count(Op::kGather), 2);
}

TEST_F(Indexing, SlicesSeeThroughConcatsPadsAndSlices) {
  const Dim length = symbolic(4);
  const Value a = input({2, length});
  const Value b = input({2, 3});
  const Value padded = pad(b, {0, 2}, {0, 2}, 1.0);
  optimize_and_compare({slice_axis(concat({a, b, a}, 1), 1, length, 3), slice_axis(padded, 1, 2, 3),
                        slice_axis(slice_axis(b, 1, 2, 3, -1), 1, 2, 3, -1), slice_axis(padded, 1, 1, 3),
                        slice_axis(concat({b, -b}, 1), 1, 2, 2)},
                       DType::kFloat32, 0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(result(i), b);
  EXPECT_EQ(count(Op::kPad), 1);
  EXPECT_EQ(count(Op::kConcat), 1);
}

TEST_F(Indexing, NeighbouringSlicesInAConcatBecomeOne) {
  const Value x = input({symbolic(2), 6});
  const Value left = slice_axis(x, 1, 0, 2);
  const Value right = slice_axis(x, 1, 2, 4);
  optimize_and_compare({concat({left, right, -left}, 1), concat({right, left}, 1),
                        concat({left, slice_axis(x, 1, 3, 3)}, 1), concat({left, slice_axis(x, 1, 2, 2, 2)}, 1)},
                       DType::kFloat32, 0);
  EXPECT_EQ(result(0).operand(0), x);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(result(i).node().operand_count(), 2);
}

TEST_F(Indexing, ChainsOfReshapesAndTransposesCollapse) {
  const Dim batch = symbolic(2);
  const Dim length = symbolic(5);
  const Value x = input({batch, length, 12});
  const Value heads = reshape(transpose(reshape(x, {batch, length, 3, 4}), {0, 2, 1, 3}), {batch * 3, length, 4});
  const Value swapped = reshape(transpose(heads, {0, 2, 1}), {batch, 12, length});
  const Value scrambled = transpose(reshape(transpose(input({2, 3}), {1, 0}), {2, 3}), {1, 0});
  optimize_and_compare({transpose(swapped, {0, 2, 1}), transpose(input({3, 1, 4}), {1, 0, 2}), scrambled},
                       DType::kFloat32, 0);
  EXPECT_EQ(result(0), x);
  EXPECT_EQ(result(1).op(), Op::kReshape);
  EXPECT_EQ(count(Op::kTranspose), 2);
}

}  // namespace
}  // namespace camshaft
