// A test and benchmark of the Hopper kernels on their own. docs/hopper-kernels.md says how to run it.
#pragma once

#include <cuda.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/cuda/families/hopper/grid_setup.h"

namespace harness {

namespace hopper = camshaft::cuda::hopper;

template <class Status>
void check(Status status, int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
  if (status != 0) throw std::runtime_error(file + (":" + std::to_string(line)) + ": error " + std::to_string(status));
}

/// A line of a case file: a name, then key=value pairs.
struct Case {
  std::string name;
  hopper::Gemm gemm;
  std::string epilogue;   ///< A struct of kernels.cuh.
  std::string transform;  ///< Empty, or the activation that follows a scale and shift of A: Relu or Silu.
  int bias_offset = 0;    ///< Added to every bias, to show that the statistics survive a large mean.
  std::vector<hopper::Config> configs;

  int64_t rows() const { return gemm.batch * gemm.m; }
};

/// A case without `config` keys gets its first `candidate_count` candidates.
std::vector<Case> read_cases(const std::string& path, size_t candidate_count);

std::string product_program(const Case& test, const hopper::Config& config);
std::string support_program(hopper::Element element);

/// Compiles `program`, or reads its cubin from the folder that CUBIN_CACHE names.
std::string cubin(const std::string& program);

/// Device memory that every case uses. Inputs hold random values of one element type.
struct Buffers {
  explicit Buffers(hopper::Element element);

  /// Each launch of a timed sequence has its own weights, which come from memory as in a network.
  CUdeviceptr weights(const Case& test, int launch) const;

  CUmodule support = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr a, b, bias, residual, result, expected, workspace, statistics, errors;
};

/// The microseconds that one call of `enqueue(launch)` takes within a graph of many.
double time_in_graph(const Case& test, const Buffers& buffers, const std::function<void(int)>& enqueue);

/// The best time of cuBLASLt (with bias and residual, but no activation) or cuDNN (with no epilogue at all).
double time_library(const Case& test, const Buffers& buffers);

}  // namespace harness
