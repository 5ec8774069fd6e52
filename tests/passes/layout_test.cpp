#include "passes/pass_fixture.h"

namespace camshaft {
namespace {

using enum ScalarFunction;
using Products = PassTest;

Value relu(Value x) { return max(x, 0.0); }

class Layout : public PassTest {
 protected:
  void expect_transposes_only_at_the_ends(const Values& results) {
    optimize_and_compare(results);
    for (const Value transposed : all(Op::kTranspose)) {
      EXPECT_TRUE(transposed.operand(0).op() == Op::kParameter || transposed.uses()[0].user->op() == Op::kReturn)
          << to_string(transposed.node());
    }
  }

  Value image_ = input({symbolic(2), 4, symbolic(6), symbolic(5)});
};

TEST_F(Layout, ResidualChains) {
  Value x = image_;
  for (int block = 0; block < 3; ++block) x = relu(x + affine(conv2d(relu(affine(conv2d(x, 8, 1))), 4, 3)));
  expect_transposes_only_at_the_ends({x});
}

TEST_F(Layout, SqueezeAndExcite) {
  const Value x = conv2d(image_, 8, 3);
  const Value active = x * sigmoid(x);
  const Value gate = sigmoid(conv2d(relu(conv2d(reduce(active, {2, 3}, Combiner::kMean), 2, 1)), 8, 1));
  expect_transposes_only_at_the_ends({conv2d(active * gate, 4, 3)});
}

TEST_F(Layout, NormsPadsSlicesGathersAndConcats) {
  const Value x = affine(group_norm(conv2d(image_, 8, 3), 1, 2, 1e-5));
  const Value doubled = gather(x, 2, {iota(graph_, x.dim(2) * 2) / 2});
  const Value mixed = concat({slice_axis(doubled, 1, 1, 3, 2), softmax(doubled, 1)}, 1);
  expect_transposes_only_at_the_ends({conv2d(pad(mixed, {0, 0, 1, 2}, {0, 0, 3, 0}, 1.0), 4, 3)});
}

TEST_F(Layout, UpsamplingByRepetition) {
  const Value x = conv2d(image_, 8, 3);
  const Dims& d = x.dims();
  const Value repeated = broadcast(reshape(x, {d[0], 8, d[2], 1, d[3], 1}), {d[0], 8, d[2], 2, d[3], 2});
  expect_transposes_only_at_the_ends({conv2d(reshape(repeated, {d[0], 8, d[2] * 2, d[3] * 2}), 4, 3)});
}

TEST_F(Layout, TokensAndDetectionHeadsNeedNoTranspose) {
  const Value x = conv2d(image_, 8, 3);
  const Dim pixels = x.dim(2) * x.dim(3);
  const Value tokens = linear(transpose(reshape(x, {x.dim(0), 8, pixels}), {0, 2, 1}), 8);
  const Value head = relu(conv2d(x + reshape(transpose(tokens, {0, 2, 1}), x.dims()), 8, 3));
  const Value anchors = transpose(reshape(head, {x.dim(0), 2, 4, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 2});
  optimize_and_compare({reshape(anchors, {x.dim(0), pixels * 2, 4})});
  EXPECT_EQ(only(Op::kTranspose).operand(0), image_);
}

TEST_F(Layout, ExtentsThatOnlyAGuardEquates) {
  const Value other = input({image_.dim(0), 2, symbolic(6), symbolic(5)});
  expect_transposes_only_at_the_ends({conv2d(concat({conv2d(image_, 8, 3), relu(conv2d(other, 8, 3))}, 1), 4, 3)});
}

TEST_F(Layout, AFlattenedExtentThatIsSpelledDifferently) {
  const Value x = conv2d(image_, 8, 3);
  optimize_and_compare({transpose(reshape(x, {x.dim(0), 8, symbolic(30)}), {0, 2, 1})});
  EXPECT_EQ(only(Op::kTranspose).operand(0), image_);
}

TEST_F(Layout, ExchangedSymbolicExtentsAreARealReshape) {
  const Value x = conv2d(image_, 8, 3);
  optimize_and_compare({conv2d(reshape(x, {x.dim(0), 8, x.dim(3), x.dim(2)}), 4, 3),
                        conv2d(reshape(x, {x.dim(2), 8, x.dim(0), x.dim(3)}), 4, 3)});
  EXPECT_GT(count(Op::kTranspose), 3);
}

TEST_F(Layout, AnActivationMovesBeforeAPixelShuffle) {
  const Value x = conv2d(image_, 8, 3);
  const Value tiles = transpose(reshape(x, {x.dim(0), 2, 2, 2, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  optimize_and_compare({relu(reshape(tiles, {x.dim(0), 2, x.dim(2) * 2, x.dim(3) * 2}))});
  EXPECT_EQ(all(Op::kMap).back().operand(0).operand(0), only(Op::kConv));
}

TEST_F(Layout, SequenceFirstLayersBetweenBatchFirstOnes) {
  const Value x = input({symbolic(2), symbolic(3), 8});
  const Value rows = reshape(transpose(x, {1, 0, 2}), {x.dim(1) * x.dim(0), 8});
  const Value projected = reshape(relu(linear(rows, 8)), {x.dim(1), x.dim(0), 8});
  optimize_and_compare({x + transpose(linear(projected, 8), {1, 0, 2})});
  EXPECT_EQ(count(Op::kTranspose), 0);
}

TEST_F(Layout, ACacheIsAppendedToInItsOwnOrder) {
  const Value past = input({2, 4, symbolic(5), 8});
  optimize_and_compare({concat({past, transpose(input({2, 3, 4, 8}), {0, 2, 1, 3})}, 2)});
  EXPECT_EQ(result().operand(0), past);
}

TEST_F(Layout, TheSmallerTensorIsTransposed) {
  const Value x = input({2, 3, 4, 4});
  const Value mirror = indices({1, 0, 1, 2, 3, 2});
  optimize_and_compare({gather(relu(conv2d(gather(x, 3, {mirror}), 2, 3)), 2, {mirror})});
  EXPECT_EQ(all(Op::kTranspose).at(0).operand(0), x);
  EXPECT_TRUE(all(Op::kTranspose).at(1).operand(0).is_map(kMax));
}

TEST_F(Layout, AFlattenReordersTheWeightsInstead) {
  const Value x = input({symbolic(2), 3, 4, 5});
  optimize_and_compare({linear(reshape(relu(conv2d(x, 6, 3)), {x.dim(0), 120}), 7)});
  EXPECT_EQ(only(Op::kTranspose).operand(0), x);
}

TEST_F(Products, ScalesAndShiftsLeaveOneBiasThenResidualThenActivation) {
  const Value skip = input({2, 5, 5, 8});
  const Value normed = affine(affine(conv2d(input({2, 3, 5, 5}), 8, 3)));
  optimize_and_compare({relu(move_axis(normed, 1, -1) + skip + weights({8}))});
  EXPECT_EQ(count(Op::kMap), 3);
  const Value sum = result().operand(0);
  EXPECT_EQ(sum.operand(1), skip);
  EXPECT_EQ(sum.operand(0).operand(0), only(Op::kConv));
}

TEST_F(Products, SharedWeightsAndResultsAreNotEdited) {
  const Value x = input({3, 8});
  const Value shared = weights({8, 6});
  const Value read_twice = matmul(-x, shared);
  optimize_and_compare({matmul(x, shared) * weights({6}), read_twice * weights({6}), read_twice,
                        matmul(abs(x), shared) * weights({3, 1})});
  EXPECT_EQ(result(0).op(), Op::kMatmul);
  EXPECT_EQ(count(kMul), 2);
}

TEST_F(Products, ATinyScaleIsKeptOutOfTheWeights) {
  optimize_and_compare({linear(input({3, 8}), 8) * weights({8}, 1e-6)});
  EXPECT_EQ(count(kMul), 1);
}

TEST_F(Products, ATransposedConvolutionIsScaledOnItsLastAxis) {
  const Window window{{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}};
  const Value x = input({1, 3, 3, 4});
  optimize_and_compare({conv_transposed(x, weights({4, 2, 2, 4}), window, 1) * weights({4}),
                        conv_transposed(x, weights({4, 2, 2, 2}), window, 2) * weights({4})});
  EXPECT_EQ(result(0).op(), Op::kConv);
}

TEST_F(Products, OnlyAnInstanceNormDropsTheBias) {
  const Value x = input({2, 3, 5, 5});
  optimize_and_compare({group_norm(conv2d(x, 8, 3), 1, 8, 1e-5), group_norm(conv2d(x, 8, 3), 1, 4, 1e-5)});
  EXPECT_EQ(all(Op::kGroupNorm).at(0).operand(0).op(), Op::kConv);
  EXPECT_EQ(count(kAdd), 1);
}

TEST_F(Products, OnlyZeroPadsOfSpatialAxesFold) {
  const Value x = input({2, 3, symbolic(5), 5});
  optimize_and_compare({conv2d(pad(x, {0, 0, 0, 2}, {0, 0, 1, 1}, 0.0), 4, 3),
                        conv2d(pad(x, {0, 0, 1, 1}, {0, 0, 1, 1}, 0.5), 4, 3),
                        conv2d(pad(x, {0, 1, 0, 0}, {0, 0, 0, 0}, 0.0), 4, 3)});
  EXPECT_EQ(count(Op::kPad), 2);
}

TEST_F(Products, APointwiseConvolutionIsAMatmulWithItsEpilogue) {
  const Value x = input({symbolic(2), 4, 4, 6});
  const Value strided = conv(x, weights({8, 1, 1, 6}), {{1, 1}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, 1);
  optimize_and_compare({move_axis(relu(conv2d(move_axis(x, -1, 1), 8, 1)), 1, -1), strided});
  EXPECT_EQ(result(0).operand(0).operand(0).operand(0), only(Op::kMatmul));
  EXPECT_EQ(count(Op::kConv), 1);
}

TEST_F(Products, SiblingsMergeUnlessTheyHaveActivations) {
  const Value x = input({symbolic(3), 8});
  optimize_and_compare({softmax(linear(x, 8), -1), softmax(matmul(x, weights({8, 16})), -1), relu(linear(x, 8))});
  EXPECT_EQ(count(Op::kMatmul), 2);
  EXPECT_EQ(result(0).operand(0).operand(0), result(1).operand(0).operand(0));
  EXPECT_EQ(result(2).operand(0).operand(0).op(), Op::kMatmul);
}

}  // namespace
}  // namespace camshaft
