#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "ir/builder.h"
#include "ir/composites.h"
#include "plan/elemental.h"
#include "plan/kernel_group.h"

namespace camshaft {
namespace {

using testing::ElementsAre;

/// Products read strided operands and take an epilogue and moments. Other anchors compute their operands.
struct Rules : FusionRules {
  bool computes_operand(const Node& anchor, int /*operand*/) const override { return anchor.op() != Op::kMatmul; }
  bool reads_strided(const Node& /*anchor*/, int /*operand*/, const StridedView& /*view*/) const override {
    return true;
  }
  bool takes_epilogue(const Node& /*anchor*/) const override { return true; }
  bool takes_summary(const Node& anchor, const Node& summary) const override {
    return anchor.op() == Op::kMatmul && summary.op() == Op::kMoments;
  }
};

class GroupKernels : public testing::Test {
 protected:
  Value input(Dims dims) { return graph_.add_parameter({DType::kFloat32, std::move(dims)}); }

  std::vector<KernelGroup> groups_for(Values results) {
    graph_.set_results(std::move(results));
    return group_kernels(graph_, Rules(), [](const Node&) { return false; });
  }

  /// Each group's nodes, without its reshapes and broadcasts.
  std::vector<std::string> kernels_for(Values results) {
    std::vector<std::string> kernels;
    for (KernelGroup& group : groups_for(std::move(results))) {
      std::erase_if(group.nodes,
                    [](const Node* node) { return node->op() == Op::kReshape || node->op() == Op::kBroadcast; });
      const auto name = [](const Node* node) {
        return node->op() == Op::kMap ? info_of(function_of(*node)).name : name_of(node->op());
      };
      kernels.push_back(group.view_offset ? fmt::format("view at {}", *group.view_offset)
                                          : join(group.nodes, " ", name));
    }
    return kernels;
  }

  Graph graph_;
  const Dim n_ = Dim::symbol("n");
};

TEST_F(GroupKernels, AnEpilogueRunsUntilItsValueIsShared) {
  const Value biased = matmul(input({n_, 8}), input({8, 4})) + input({4});
  const Value activated = biased * sigmoid(biased);
  EXPECT_THAT(kernels_for({exp(activated), tanh(activated)}),
              ElementsAre("transpose matmul add sigmoid mul", "exp", "tanh"));
}

TEST_F(GroupKernels, TheLaterOfTwoProductsTakesTheirSum) {
  const Value x = input({n_, 8});
  EXPECT_THAT(kernels_for({matmul_transposed(x, input({4, 8})) + matmul_transposed(x, input({4, 8}))}),
              ElementsAre("matmul", "matmul add"));
}

TEST_F(GroupKernels, AnEpilogueStopsBeforeWhatNeedsTheWholeResult) {
  const Value product = matmul_transposed(input({n_, 8}), input({4, 8}));
  EXPECT_THAT(kernels_for({product - reduce(product, {1}, Combiner::kMax)}), ElementsAre("matmul", "reduce", "sub"));
}

TEST_F(GroupKernels, MomentsAreTakenOnTheWayOut) {
  const Value product = matmul_transposed(input({n_, 8}), input({4, 8})) + input({4});
  const auto [mean, scale] = moments(product, {0}, 1e-5);
  EXPECT_THAT(kernels_for({(product - mean) * scale}), ElementsAre("matmul add moments", "sub mul"));
}

TEST_F(GroupKernels, OnlyCheapSharedWorkIsRepeated) {
  const Value x = input({n_, 8});
  const Value cheap = x + 1.0;
  const Value costly = exp(x);
  EXPECT_THAT(kernels_for({-cheap, abs(cheap), -costly, abs(costly)}),
              ElementsAre("add neg", "add abs", "exp", "neg", "abs"));
}

TEST_F(GroupKernels, AlignedContiguousPartsAreViews) {
  const Value x = input({6, 4});
  EXPECT_THAT(kernels_for({reshape(x, {24}), slice_axis(x, 0, 2, 3), slice_axis(x, 1, 0, 2),
                           slice_axis(reshape(x, {24}), 0, 1, 8)}),
              ElementsAre("view at 0", "view at 8", "slice", "slice"));
}

TEST_F(GroupKernels, ReadingAtTwoIndicesOverAndOverStaysSmall) {
  Value x = input({100});
  for (int64_t length = 99; length > 40; --length) x = slice_axis(x, 0, 0, length) + slice_axis(x, 0, 1, length);
  for (const KernelGroup& group : groups_for({x})) {
    ElementalProgram program(group);
    program.element_at_position(group.outputs.front(), Dim::index("i", group.outputs.front().dim(0)));
    EXPECT_LT(program.instructions().size(), 32U);
  }
}

TEST_F(GroupKernels, StructureIgnoresWhichValuesAndSymbolsAreUsed) {
  const auto groups = groups_for({input({n_}) * 2.0, input({Dim::symbol("m")}) * 2.0, input({n_}) * 3.0});
  EXPECT_EQ(structure_of(groups[0]), structure_of(groups[1]));
  EXPECT_NE(structure_of(groups[0]), structure_of(groups[2]));
}

TEST_F(GroupKernels, HeadsOfAMergedProductAreAStridedView) {
  const Dim length = Dim::symbol("length");
  const Value merged = input({n_ * length, 3 * 64});
  const Value keys = reshape(slice_axis(merged, 1, 64, 64), {n_, length, 4, 16});
  const auto view = strided_view(keys, [&](Value value) { return value == merged; });
  ASSERT_TRUE(view.has_value());
  EXPECT_EQ(view->offset, 64);
  EXPECT_EQ(view->strides, (Dims{length * 192, 192, 16, 1}));
  EXPECT_FALSE(strided_view(reshape(transpose(merged, {1, 0}), {merged.element_count()}),
                            [&](Value value) { return value == merged; }));
}

}  // namespace
}  // namespace camshaft
