#include "moving_average.h"

namespace {

__global__ void average_rows(Rows rows) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row < rows.count) rows.average(row);
}

}  // namespace

void run_cuda(const camshaft::plugin::Call& call) {
  constexpr int kThreads = 128;
  const Rows rows(call);
  const auto blocks = static_cast<unsigned>((rows.count + kThreads - 1) / kThreads);
  average_rows<<<blocks, kThreads, 0, static_cast<cudaStream_t>(call.stream())>>>(rows);
  if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}
