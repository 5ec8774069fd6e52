// What can be checked of the Hopper kernels without a GPU. bench/hopper checks their results.
#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "backends/cuda/compiler.h"
#include "backends/cuda/families/hopper/grid_setup.h"
#include "backends/cuda/families/hopper/hopper_parameters.cuh"
#include "backends/cuda/families/hopper/layout.h"
#include "backends/cuda/families/hopper/source.h"
#include "backends/cuda/toolkit.h"
#include "camshaft/error.h"

namespace camshaft::cuda::hopper {
namespace {

constexpr int kMultiprocessors = 132;

Gemm product(int64_t batch, int64_t m, int64_t n, int64_t k) {
  return {.batch = batch, .m = m, .n = n, .k = k, .a_row_stride = k, .a_batch_stride = m * k, .b_row_stride = k};
}

Gemm convolution(int64_t batch, int64_t size, int64_t taps, int64_t n, int64_t k) {
  const Axis axis{.input = size, .output = size, .taps = taps, .pad_before = taps / 2};
  Gemm gemm = product(batch, size * size, n, k);
  gemm.b_row_stride = taps * taps * k;
  gemm.convolution = {axis, axis, size * k};
  return gemm;
}

Gemm normalized(Gemm gemm, int64_t groups) {
  gemm.statistics = {.groups = groups, .channels = gemm.n, .epsilon = 1e-5f};
  gemm.transforms_a = true;
  return gemm;
}

Gemm dilated(Gemm gemm, int64_t dilation) {
  gemm.convolution->width.dilation = dilation;
  gemm.convolution->width.pad_before *= dilation;
  return gemm;
}

std::vector<Gemm> gemms() {
  return {product(1, 1, 8, 8),
          product(1, 128, 768, 3072),
          product(3, 100003, 200, 72),
          convolution(1, 7, 3, 512, 512),
          convolution(32, 56, 3, 64, 64),
          dilated(convolution(2, 300, 11, 32, 32), 5),
          normalized(convolution(2, 37, 5, 96, 24), 96)};
}

/// Stands in for the driver: a tensor map records how many bytes one copy moves.
void record_box(CUtensorMap* map, uint64_t elements) { map->opaque[0] = elements * bytes_of(Element::kHalf); }

const Device kDevice{
    .encode_tiled =
        [](CUtensorMap* map, CUtensorMapDataType, cuuint32_t rank, void*, const cuuint64_t*, const cuuint64_t*,
           const cuuint32_t* box, auto...) {
          uint64_t elements = 1;
          for (cuuint32_t axis = 0; axis < rank; ++axis) {
            if (box[axis] > 256) return CUDA_ERROR_INVALID_VALUE;
            elements *= box[axis];
          }
          record_box(map, elements);
          return CUDA_SUCCESS;
        },
    .encode_im2col =
        [](CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*, const cuuint64_t*, const int*,
           const int*, cuuint32_t channels, cuuint32_t pixels, auto...) {
          record_box(map, uint64_t{channels} * pixels);
          return CUDA_SUCCESS;
        },
    .multiprocessor_count = kMultiprocessors};

ProductParameters parameters_of(const GridSetup& launch) {
  ProductParameters parameters;
  std::memcpy(&parameters, launch.parameter.data(), sizeof parameters);
  return parameters;
}

TEST(Hopper, DeclinesWhatTheCopyEngineCannotDescribe) {
  EXPECT_TRUE(supports(product(1, 1, 8, 8)));
  EXPECT_FALSE(supports(product(1, 0, 8, 8)));
  EXPECT_FALSE(supports(product(1, 1, 12, 8)));
  EXPECT_FALSE(supports(product(1, 1, 8, 4)));
  EXPECT_FALSE(supports(product(1 << 20, 1 << 20, 8, 8)));
  EXPECT_FALSE(supports(normalized(product(1, 64, 64, 64), 7)));

  Gemm gemm = convolution(1, 512, 3, 8, 8);
  EXPECT_TRUE(supports(gemm));
  gemm.convolution->width.dilation = 128;
  EXPECT_FALSE(supports(gemm));
  gemm.convolution->width = {.input = 512 * 9, .output = 512, .stride = 9};
  EXPECT_FALSE(supports(gemm));
}

TEST(Hopper, CandidatesFitAndAreIdentifiedByTheirNames) {
  for (const Gemm& gemm : gemms()) {
    ASSERT_TRUE(supports(gemm));
    std::set<std::string> names;
    for (const Config& config : candidates(gemm, kMultiprocessors)) {
      EXPECT_TRUE(fits(gemm, config)) << name(config);
      EXPECT_TRUE(names.insert(name(config)).second) << name(config);
      EXPECT_EQ(parse_config(name(config)), config);
    }
    EXPECT_FALSE(names.empty());
  }
  EXPECT_EQ(parse_config(""), std::nullopt);
  EXPECT_EQ(parse_config(name(Config{}) + "x"), std::nullopt);
  EXPECT_FALSE(fits(product(1, 64, 64, 64), {.warpgroups = 0}));
}

TEST(Hopper, RankingFollowsTheRegime) {
  EXPECT_GT(candidates(convolution(1, 7, 3, 512, 512), kMultiprocessors).front().split, 1);
  const Config large = candidates(product(1, 8192, 8192, 8192), kMultiprocessors).front();
  EXPECT_GE(large.tile_rows * large.tile_columns, 128 * 128);
  EXPECT_EQ(large.split, 1);
}

// A barrier that expects other bytes than the copies bring would hang the GPU.
TEST(Hopper, CopiesBringTheBytesThatAStageExpects) {
  for (const Gemm& gemm : gemms()) {
    for (const Config& config : candidates(gemm, kMultiprocessors)) {
      SCOPED_TRACE(name(config));
      const GridSetup launch = product_grid(kDevice, gemm, config, 0, 0, 0);
      const ProductParameters parameters = parameters_of(launch);
      const uint64_t row_bytes = config.tile_depth * bytes_of(gemm.element);
      EXPECT_EQ(parameters.a.opaque[0] * config.cluster_columns,
                (config.tile_rows + halo_rows(gemm, config)) * row_bytes);
      EXPECT_EQ(parameters.b.opaque[0] * config.cluster_rows, config.tile_columns * row_bytes);
      EXPECT_EQ(launch.grid % launch.cluster, 0u);
      EXPECT_LE(launch.grid / launch.cluster, parameters.items);
      EXPECT_EQ(config.resident_b ? launch.grid / launch.cluster % parameters.column_items.value : 0, 0u);
    }
  }
}

TEST(Hopper, DivisorsAreExact) {
  for (const uint64_t m : {1, 2, 3, 7, 641, 65535, 65536, 65537, 99999989}) {
    const GridSetup launch = product_grid(kDevice, product(1, m, 8, 8), Config{}, 0, 0, 0);
    const Divisor by = parameters_of(launch).segment.line_positions;
    const uint64_t largest = (uint64_t{1} << 31) - 1;
    for (const uint64_t n : {uint64_t{0}, m - 1, m, largest / m * m - 1, largest / m * m, largest}) {
      EXPECT_EQ(((n * by.multiplier >> 32) + n) >> by.shift, n / m) << n << " / " << m;
    }
  }
}

TEST(Hopper, OneKernelServesEveryBatchAndImageSize) {
  const Gemm small = normalized(convolution(1, 9, 3, 64, 64), 32);
  const Gemm large = normalized(convolution(5, 300, 3, 64, 64), 32);
  for (const Config& config : candidates(large, kMultiprocessors)) {
    EXPECT_TRUE(fits(small, config));
    EXPECT_EQ(product_source(small, config, "f", "g").preamble, product_source(large, config, "f", "g").preamble);
    EXPECT_EQ(shared_bytes(small, config), shared_bytes(large, config));
  }
}

void compile(const Source& source, const std::string& lambdas) {
  const std::string text = source.preamble + "extern \"C\" __global__ void " + source.attributes + " run(" +
                           source.parameter + ", Half* data) {" + lambdas + source.call + "}";
  DeviceFunction("run", text, 90).compile(nullptr);
}

// The kernels assert at compile time that the host left them enough shared memory.
TEST(Hopper, KernelsCompile) {
  try {
    describe_nvrtc(kNewestCuda);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const std::string lambdas = R"(
      const auto fetch = [&](uint32_t, uint32_t column) { return load<8>(data + column); };
      const auto finish = [&](uint32_t row, uint32_t column, const auto& sums, const auto&) {
        store(data + row * 8192 + column, sums);
        return sums;
      };
      const auto transform = [](const auto&, const auto& fetched) { return widen(fetched); };)";
  for (const Gemm& gemm : gemms()) {
    const Config best = candidates(gemm, kMultiprocessors).front();
    EXPECT_NO_THROW(compile(product_source(gemm, best, "fetch", "finish", "fetch", "transform"), lambdas))
        << name(best);
  }
  EXPECT_NO_THROW(compile(merge_source(), ""));
}

}  // namespace
}  // namespace camshaft::cuda::hopper
