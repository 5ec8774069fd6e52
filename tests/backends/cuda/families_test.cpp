#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/families/table.h"
#include "backends/cuda/fusion_rules.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

using testing::ElementsAre;

class Families : public testing::Test {
 protected:
  Value input(Dims dims, DType dtype = DType::kFloat16) { return graph_.add_parameter({dtype, std::move(dims)}); }

  /// 3x3 with a stride of 2, from 32 channels of 9x7 pixels to `channels`.
  Value convolution(int64_t channels, int64_t groups) {
    const Window window{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
    return conv(input({2, 9, 7, 32}), input({channels, 3, 3, 32 / groups}), window, groups);
  }

  const KernelGroup& group_for(Value result) {
    graph_.set_results({result});
    groups_ = group_kernels(graph_, CudaFusionRules(target_), [](const Node&) { return false; });
    return groups_.back();
  }

  static std::vector<std::string_view> names(const Anchor& anchor) {
    std::vector<std::string_view> found;
    for (const Family* family : families_for(anchor)) found.push_back(family->name);
    return found;
  }

  Target target_ = typical_target(90);

 private:
  Graph graph_;
  std::vector<KernelGroup> groups_;
};

TEST_F(Families, DescribeAStridedGemmWithItsEpilogue) {
  const Value a = slice_axis(input({3, 40, 128}), 2, 64, 64);
  const auto gemm =
      describe_product(group_for(max(matmul_transposed(a, input({3, 24, 64})) + input({24}), 0.0)), false);
  EXPECT_THAT((Dims{gemm->batch, gemm->m, gemm->n, gemm->k}), ElementsAre(3, 40, 24, 64));
  EXPECT_EQ(gemm->sum_dtype, DType::kFloat32);
  const FactorPlace& place = gemm->a_place.value();
  EXPECT_THAT((Dims{place.offset, place.leading_stride, place.batch_stride}), ElementsAre(64, 128, 40 * 128));
  EXPECT_TRUE(gemm->epilogue.library.bias && gemm->epilogue.library.relu && !gemm->epilogue.library.residual);
  EXPECT_EQ(gemm->result.row_stride, Dim(24));
}

TEST_F(Families, DescribeAConvolutionAsAnImplicitGemm) {
  const auto gemm = describe_product(group_for(convolution(48, 2)), false);
  EXPECT_THAT((Dims{gemm->batch, gemm->m, gemm->n, gemm->k, gemm->groups}), ElementsAre(2, 5 * 4, 24, 16, 2));
  EXPECT_EQ(gemm->b_place.value().leading_stride, 3 * 3 * 16);
  EXPECT_EQ(gemm->result.row_stride, Dim(48));
}

TEST_F(Families, FollowTheTypesAndTheArchitecture) {
  const Node& halves = matmul_transposed(input({40, 64}), input({24, 64})).node();
  EXPECT_THAT(names({&halves, target_}), ElementsAre("Hopper", "cuBLASLt", "mma", "tiled product"));
  EXPECT_THAT(names({&halves, typical_target(100)}), ElementsAre("cuBLASLt", "mma", "tiled product"));
  EXPECT_THAT(names({&convolution(32, 32).node(), target_}), ElementsAre("depthwise", "window"));

  const Node& bytes = matmul_transposed(input({40, 64}, DType::kInt8), input({24, 64}, DType::kInt8)).node();
  const Anchor anchor(&bytes, target_);
  EXPECT_EQ(anchor.product.value().a.element_bytes(), 1);
  EXPECT_EQ(anchor.product.value().sum_dtype, DType::kInt32);
  EXPECT_THAT(names(anchor), ElementsAre("tiled product"));
}

TEST_F(Families, WriteKernelsForTheResultsRowStride) {
  int kernels = 0;
  for (const int64_t groups : {1, 32}) {
    const KernelGroup& group = group_for(convolution(32, groups));
    KernelGroup spaced = group;
    spaced.output_spacing = Spacing::of_runs(32, 96);
    const auto dense = describe_product(group, false);
    const auto strided = describe_product(spaced, false);
    EXPECT_EQ(strided->result.row_stride, Dim(96));
    for (const Family* family : families_for({group.anchor, target_})) {
      if (family->describe_library != nullptr) continue;
      Tactics tactics[2];
      family->propose({group, target_, dense}, tactics[0]);
      family->propose({spaced, target_, strided}, tactics[1]);
      // Equal sources are one function.
      EXPECT_NE(tactics[0].at(0)->functions(), tactics[1].at(0)->functions()) << family->name;
      ++kernels;
    }
  }
  EXPECT_EQ(kernels, 5);
}

TEST(Architectures, AnUnknownOneInheritsAllButWarpgroupMma) {
  EXPECT_TRUE(architecture_of(90).has_warpgroup_mma);
  const Architecture next = architecture_of(91);
  EXPECT_EQ(next.number, 91);
  EXPECT_TRUE(next.has_async_mma && next.overlaps_launches && !next.has_warpgroup_mma);
}

}  // namespace
}  // namespace camshaft::cuda
