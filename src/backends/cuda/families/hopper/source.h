// The text that instantiates the Hopper kernels. It is compiled for sm_90a.
#pragma once

#include <string>
#include <string_view>

#include "backends/cuda/families/hopper/config.h"

namespace camshaft::cuda::hopper {

/// The pieces of a kernel, to be put together as
///
///     <preamble>
///     extern "C" __global__ void <attributes> name(<parameter>, the epilogue's parameters...) {
///       the epilogue's lambdas
///       <call>
///     }
///
/// The call waits for the preceding kernel and releases the next, so nothing before it may touch global memory.
struct Source {
  std::string preamble;
  std::string attributes;
  std::string parameter;
  std::string call;
};

/// `fetch` and `finish` name the lambdas that hopper_epilogue.cuh describes, and the other two, which are used
/// with Gemm::transforms_a, those of hopper_transformer.cuh. The text does not depend on `batch`, `m`, the
/// strides or the image's size.
Source product_source(const Gemm& gemm, const Config& config, std::string_view fetch, std::string_view finish,
                      std::string_view fetch_a = "fetch_a", std::string_view transform_a = "transform_a");

/// The kernel that follows a product with statistics. It has no further parameters and serves every GEMM.
Source merge_source();

}  // namespace camshaft::cuda::hopper
