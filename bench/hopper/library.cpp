#include <cublasLt.h>
#include <cudnn.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness.h"

namespace harness {
namespace {

constexpr size_t kWorkspaceBytes = 64 << 20;
constexpr float kOne = 1, kZero = 0;

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

double time_cublas(const Case& test, const Buffers& buffers) {
  static cublasLtHandle_t handle = nullptr;
  if (handle == nullptr) check(cublasLtCreate(&handle));
  const hopper::Gemm& gemm = test.gemm;
  cublasLtMatmulDescOpaque_t operation;
  check(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](auto attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, buffers.bias);
  cublasLtMatrixLayoutOpaque_t a, b, d;
  check(cublasLtMatrixLayoutInit(&b, CUDA_R_16F, gemm.k, gemm.n, gemm.b_row_stride));
  check(cublasLtMatrixLayoutInit(&a, CUDA_R_16F, gemm.k, test.rows(), gemm.a_row_stride));
  check(cublasLtMatrixLayoutInit(&d, CUDA_R_16F, gemm.n, test.rows(), gemm.n));
  cublasLtMatmulPreferenceOpaque_t preference;
  check(cublasLtMatmulPreferenceInit(&preference));
  check(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
                                             sizeof kWorkspaceBytes));
  cublasLtMatmulHeuristicResult_t found[4];
  int count = 0;
  check(
      cublasLtMatmulAlgoGetHeuristic(handle, &operation, &b, &a, &d, &d, &preference, std::size(found), found, &count));
  double best = INFINITY;
  for (int index = 0; index < count; ++index) {
    best =
        std::min(best, time_in_graph(test, buffers, [&](int launch) {
                   check(cublasLtMatmul(handle, &operation, &kOne, pointer(buffers.weights(test, launch)), &b,
                                        pointer(buffers.a), &a, test.epilogue == "Residual" ? &kOne : &kZero,
                                        pointer(buffers.residual), &d, pointer(buffers.result), &d, &found[index].algo,
                                        pointer(buffers.workspace), kWorkspaceBytes, buffers.stream));
                 }));
  }
  return best;
}

double time_cudnn(const Case& test, const Buffers& buffers) {
  static cudnnHandle_t handle = nullptr;
  static cudnnTensorDescriptor_t x = nullptr, y = nullptr;
  static cudnnFilterDescriptor_t filter = nullptr;
  static cudnnConvolutionDescriptor_t convolution = nullptr;
  if (handle == nullptr) {
    check(cudnnCreate(&handle));
    check(cudnnSetStream(handle, buffers.stream));
    check(cudnnCreateTensorDescriptor(&x));
    check(cudnnCreateTensorDescriptor(&y));
    check(cudnnCreateFilterDescriptor(&filter));
    check(cudnnCreateConvolutionDescriptor(&convolution));
  }
  const hopper::Gemm& gemm = test.gemm;
  const hopper::Axis &h = gemm.convolution->height, &w = gemm.convolution->width;
  check(cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, gemm.batch, gemm.k, h.input, w.input));
  check(cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, gemm.batch, gemm.n, h.output, w.output));
  check(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NHWC, gemm.n, gemm.k, h.taps, w.taps));
  check(cudnnSetConvolution2dDescriptor(convolution, h.pad_before, w.pad_before, h.stride, w.stride, h.dilation,
                                        w.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  check(cudnnSetConvolutionMathType(convolution, CUDNN_TENSOR_OP_MATH));
  return time_in_graph(test, buffers, [&](int launch) {
    check(cudnnConvolutionForward(handle, &kOne, x, pointer(buffers.a), filter, pointer(buffers.weights(test, launch)),
                                  convolution, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                  pointer(buffers.workspace), kWorkspaceBytes, &kZero, y, pointer(buffers.result)));
  });
}

}  // namespace

double time_library(const Case& test, const Buffers& buffers) {
  return test.gemm.convolution ? time_cudnn(test, buffers) : time_cublas(test, buffers);
}

}  // namespace harness
