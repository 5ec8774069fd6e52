// The interpreter is every other test's oracle, so these cases have results worked out from the definitions.
#include "reference/interpreter.h"
#include "reference/evaluate_constant.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "reference/routines.h"

namespace camshaft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::ThrowsMessage;
using enum DType;
using enum ScalarFunction;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

Tensor floats(Shape shape, const std::vector<double>& values) {
  return tensor_of_doubles(kFloat32, std::move(shape), values);
}

Ints on_integers(ScalarFunction function, DType dtype, const Ints& a, const Ints& b) {
  const Tensors operands{tensor_of_ints(dtype, {std::ssize(a)}, a), tensor_of_ints(dtype, {std::ssize(b)}, b)};
  return to_ints(reference::map(function, operands, dtype));
}

TEST(ScalarFunctions, IntegerArithmeticIsTotal) {
  EXPECT_THAT(on_integers(kDiv, kInt64, {-7, 1, kLowest}, {2, 0, -1}), ElementsAre(-3, 0, kLowest));
  EXPECT_THAT(on_integers(kRem, kInt64, {-7, 1, kLowest}, {2, 0, -1}), ElementsAre(-1, 0, 0));
  EXPECT_THAT(on_integers(kMod, kInt32, {-7, 7}, {3, -3}), ElementsAre(2, -2));
  EXPECT_THAT(on_integers(kAdd, kInt8, {127}, {1}), ElementsAre(-128));
  EXPECT_THAT(on_integers(kPow, kInt32, {3, 2, -1, 2}, {4, -1, -3, 32}), ElementsAre(81, 0, -1, 0));
  EXPECT_THAT(on_integers(kShiftLeft, kUInt8, {129, 1, 1}, {1, 8, 200}), ElementsAre(2, 0, 0));
  EXPECT_THAT(on_integers(kShiftRight, kInt16, {-8, -8, 8}, {1, 99, 99}), ElementsAre(-4, -1, 0));
}

TEST(ScalarFunctions, CastsRoundOnce) {
  // Through float32, this would first become the tie 1 + 2^-11, and then 1.
  const Tensors above_tie{tensor_of_doubles(kFloat64, {1}, std::vector{1 + 0x1p-11 + 0x1p-40})};
  EXPECT_THAT(to_doubles(reference::map(kCast, above_tie, kFloat16)), ElementsAre(1 + 0x1p-10));
  const Tensors x{floats({3}, {-2.7, kNan, 0})};
  EXPECT_THAT(to_ints(reference::map(kCast, x, kInt32)), ElementsAre(-2, 0, 0));
  EXPECT_THAT(to_ints(reference::map(kCast, x, kBool)), ElementsAre(1, 1, 0));
}

TEST(Routines, TransposeSpansBlocksAndThreads) {
  const Tensor x = reference::iota(3 * 401 * 333).reshaped({3, 401, 333});
  Ints expected;
  for (int64_t i = 0; i < x.element_count(); ++i) expected.push_back(i % (3 * 401) * 333 + i / (3 * 401));
  EXPECT_EQ(to_ints(reference::transpose(x, {2, 0, 1})), expected);
}

TEST(Routines, ReductionsAccumulateInDoubleAndKnowTheirIdentities) {
  EXPECT_THAT(to_doubles(reference::reduce(floats({3}, {1e8, 1, -1e8}), {0}, Combiner::kSum, kFloat32)),
              ElementsAre(1));
  EXPECT_THAT(to_doubles(reference::reduce(floats({0}, {}), {0}, Combiner::kMax, kFloat32)), ElementsAre(-kInfinity));
  EXPECT_THAT(to_doubles(reference::reduce(floats({0}, {}), {0}, Combiner::kMean, kFloat32)), ElementsAre(IsNan()));
  EXPECT_THAT(to_ints(reference::reduce(Tensor(kInt8, {0, 2}), {0}, Combiner::kMin, kInt8)), ElementsAre(127, 127));
}

TEST(Routines, NanIsTheExtremeAndSortsAreStable) {
  const Tensor x = floats({5}, {2, kNan, 1, 2, kNan});
  EXPECT_THAT(to_ints(reference::reduce(x, {0}, Combiner::kArgMin, kInt64)), ElementsAre(1));
  EXPECT_THAT(to_ints(reference::sort(x, 0, true, 4)[1]), ElementsAre(1, 4, 0, 3));
  EXPECT_THAT(to_ints(reference::sort(x, 0, false, 5)[1]), ElementsAre(2, 0, 3, 1, 4));
}

TEST(Routines, WindowsSkipTheirPadding) {
  const Tensor x = floats({1, 3, 1}, {-1, -2, -3});
  const Tensor weights = floats({1, 2, 1}, {1, 10});
  const reference::ConcreteWindow window{.size = {2}, .strides = {2}, .dilations = {1}, .pads_before = {1}};
  EXPECT_THAT(to_doubles(reference::pool(x, window, Combiner::kMax, kFloat32, {1, 2, 1})), ElementsAre(-1, -2));
  EXPECT_THAT(to_doubles(reference::conv(x, weights, window, 1, false, kFloat32, {1, 2, 1})), ElementsAre(-10, -32));
  EXPECT_THAT(to_doubles(reference::conv(x, weights, window, 1, true, kFloat32, {1, 5, 1})),
              ElementsAre(-10, -2, -20, -3, -30));
}

TEST(Interpreter, NamesTheNodeOfABadIndex) {
  Graph graph;
  const Graph::OriginScope scope(graph, {std::make_shared<Origin>(Origin{.name = "lookup", .op_type = "Gather"})});
  graph.set_results({gather(constant(graph, floats({2}, {5, 6})), 0, {graph.add_parameter({kInt64, {}})})});
  const auto run = [&](int64_t index) { return interpret(graph, Tensors{tensor_of_ints(kInt64, {}, {&index, 1})}); };
  EXPECT_THAT(to_doubles(run(-2)[0]), ElementsAre(5));
  EXPECT_THAT([&] { run(2); }, ThrowsMessage<Error>(testing::AllOf(HasSubstr("lookup"), HasSubstr("index 2"))));
}

TEST(Interpreter, EnforcesAGuardOnceItsSymbolIsRead) {
  Graph graph;
  const Value positions = nonzero(less(0.0, graph.add_parameter({kFloat32, {Dim::symbol("n")}})));
  graph.require(less(0, positions.dim(0)), {.cause = "nothing is positive"});
  graph.set_results({slice_axis(positions, 0, 0, 1)});
  EXPECT_THAT(to_ints(interpret(graph, Tensors{floats({3}, {0, 4, 5})})[0]), ElementsAre(1));
  EXPECT_THAT([&] { interpret(graph, Tensors{floats({1}, {0})}); },
              ThrowsMessage<Error>(HasSubstr("nothing is positive")));
}

TEST(ConstantEvaluator, FollowsDeepChainsAndStopsAtVariables) {
  Graph graph;
  Value sum = scalar(graph, kFloat32, 0);
  for (int i = 0; i < 50'000; ++i) sum = sum + 1.0;
  ConstantEvaluator evaluator;
  EXPECT_THAT(to_doubles(evaluator.try_evaluate(sum).value()), ElementsAre(50'000));
  EXPECT_FALSE(evaluator.try_evaluate(sum + graph.add_parameter({kFloat32, {}})));
  EXPECT_FALSE(evaluator.try_evaluate(random_key(graph) + 1));
  EXPECT_FALSE(evaluator.try_evaluate(iota(graph, Dim::symbol("n"))));
}

TEST(ConstantEvaluator, AConstantThatMustBeKnownGivesAnErrorIfItIsTooLarge) {
  Graph graph;
  EXPECT_THAT(to_doubles(evaluate_constant(scalar(graph, kFloat32, 2) + 1.0)), ElementsAre(3));
  EXPECT_THROW(evaluate_constant(iota(graph, Dim(int64_t{1} << 40))), Error);
}

}  // namespace
}  // namespace camshaft
