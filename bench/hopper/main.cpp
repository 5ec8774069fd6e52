#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <map>
#include <set>
#include <thread>

#include "backends/cuda/families/hopper/layout.h"
#include "harness.h"

namespace harness {
namespace {

constexpr int64_t kBufferElements = 128 << 20;
constexpr unsigned kBlock = 256;

struct Tensors {
  CUdeviceptr bias, residual, result;
  unsigned columns;
};

struct Reference {
  hopper::Axis height, width;
  int64_t rows, n, k, a_row_stride, a_line_stride, a_batch_stride, b_row_stride, b_batch_stride, transform, row_step;
};

CUfunction function(CUmodule module, const std::string& name) {
  CUfunction found = nullptr;
  check(cuModuleGetFunction(&found, module, name.c_str()));
  return found;
}

CUmodule load(const std::string& program) {
  static std::map<std::string, CUmodule> modules;
  CUmodule& module = modules[program];
  if (module == nullptr) check(cuModuleLoadData(&module, cubin(program).data()));
  return module;
}

template <class... Arguments>
void run_support(const Buffers& buffers, const std::string& name, int64_t threads, Arguments... arguments) {
  void* pointers[] = {&arguments...};
  check(cuLaunchKernel(function(buffers.support, name), camshaft::divide_up(threads, kBlock), 1, 1, kBlock, 1, 1, 0,
                       buffers.stream, pointers, nullptr));
}

void launch_dependent(CUfunction kernel, hopper::GridSetup launch, const Buffers& buffers, Tensors tensors) {
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{launch.grid, 1, 1, launch.block, 1, 1, launch.shared_bytes, buffers.stream, &overlap, 1};
  void* arguments[] = {launch.parameter.data(), &tensors};
  check(cuLaunchKernelEx(&config, kernel, arguments, nullptr));
}

Reference make_reference(const Case& test) {
  const hopper::Gemm& p = test.gemm;
  const auto [height, width, line_stride] = hopper::geometry(p);
  const int64_t row_step = test.rows() * p.n * p.b_row_stride > (int64_t{1} << 31) ? 37 : 1;
  const int64_t transform = test.transform.empty() ? 0 : test.transform == "Relu" ? 1 : 2;
  return {height,           width,          test.rows(),      p.n,       p.k,     p.a_row_stride, line_stride,
          p.a_batch_stride, p.b_row_stride, p.b_batch_stride, transform, row_step};
}

/// Checks and optionally times each configuration, and returns how many were wrong.
int run_case(const Case& test, const Buffers& buffers, bool timed) {
  const hopper::Gemm& gemm = test.gemm;
  hopper::Device device{cuTensorMapEncodeTiled, cuTensorMapEncodeIm2col};
  check(cuDeviceGetAttribute(&device.multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  const Tensors tensors{buffers.bias, buffers.residual, buffers.result, unsigned(gemm.n)};
  const Reference reference = make_reference(test);
  const int64_t guarded_elements = camshaft::round_up((test.rows() + 256) * gemm.n, kBlock);
  const int64_t groups = gemm.statistics ? gemm.batch * gemm.statistics->groups : 0;
  run_support(buffers, "fill", gemm.n, buffers.bias, 1.0f, float(test.bias_offset));
  run_support(buffers, "multiply", camshaft::divide_up(test.rows(), reference.row_step) * gemm.n, reference, buffers.a,
              buffers.b, buffers.residual, buffers.expected);

  int failures = 0;
  for (const hopper::Config& config : test.configs) {
    const CUfunction kernel = function(load(product_program(test, config)), "run");
    check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             hopper::shared_bytes(gemm, config)));
    const auto enqueue = [&](int launch) {
      const CUdeviceptr b = buffers.weights(test, launch);
      launch_dependent(kernel, hopper::product_grid(device, gemm, config, buffers.a, b, buffers.workspace), buffers,
                       tensors);
      if (groups == 0) return;
      const CUdeviceptr inverse_deviation = buffers.statistics + groups * sizeof(float);
      launch_dependent(function(buffers.support, "merge"),
                       hopper::merge_grid(gemm, config, buffers.workspace, buffers.statistics, inverse_deviation),
                       buffers, tensors);
    };
    std::printf("%s %s ", test.name.c_str(), hopper::name(config).c_str());
    check(cuMemsetD16Async(buffers.result, 0xffff, guarded_elements, buffers.stream));
    check(cuMemsetD8Async(buffers.workspace, 0xff, hopper::workspace_bytes(gemm, config) + 1, buffers.stream));
    check(cuMemsetD32Async(buffers.errors, 0, 2, buffers.stream));
    enqueue(0);
    run_support(buffers, "compare" + test.epilogue, guarded_elements, reference, tensors, buffers.expected,
                buffers.errors);
    if (groups != 0) {
      run_support(buffers, "compare_statistics", groups * kBlock, tensors, unsigned(gemm.m),
                  unsigned(gemm.statistics->channels), unsigned(gemm.statistics->groups), buffers.statistics,
                  buffers.errors);
    }
    std::array<unsigned, 2> errors{};
    check(cuStreamSynchronize(buffers.stream));
    check(cuMemcpyDtoH(errors.data(), buffers.errors, sizeof errors));
    if (timed) std::printf("%.2f ", time_in_graph(test, buffers, enqueue));
    const bool is_right = errors == std::array<unsigned, 2>{};
    std::printf(is_right ? "ok\n" : "WRONG: %u results, %u statistics\n", errors[0], errors[1]);
    std::fflush(stdout);
    failures += !is_right;
  }
  return failures;
}

void compile_all(const std::vector<Case>& cases) {
  std::set<std::string> distinct;
  for (const Case& test : cases) {
    distinct.insert(support_program(test.gemm.element));
    for (const hopper::Config& config : test.configs) distinct.insert(product_program(test, config));
  }
  const std::vector<std::string> programs(distinct.begin(), distinct.end());
  std::fprintf(stderr, "compiling %zu kernels\n", programs.size());
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::thread::hardware_concurrency());
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (size_t index = next++; index < programs.size(); index = next++) cubin(programs[index]);
    });
  }
}

int run_all(const std::string& mode, const std::vector<Case>& cases) {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  std::map<hopper::Element, Buffers> all_buffers;
  int failures = 0;
  for (const Case& test : cases) {
    const Buffers& buffers = all_buffers.try_emplace(test.gemm.element, test.gemm.element).first->second;
    if (mode == "library") {
      std::printf("%s library %.2f\n", test.name.c_str(), time_library(test, buffers));
      std::fflush(stdout);
    } else {
      failures += run_case(test, buffers, mode == "time");
    }
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace

Buffers::Buffers(hopper::Element element) : support(load(support_program(element))) {
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  for (CUdeviceptr* buffer : {&a, &b, &bias, &residual, &result, &expected, &workspace, &statistics, &errors}) {
    check(cuMemAlloc(buffer, kBufferElements * sizeof(uint16_t)));
  }
  // Filling everything takes long under compute-sanitizer, and small cases read only the start.
  const int64_t filled = std::getenv("SMALL_INPUTS") != nullptr ? kBufferElements / 32 : kBufferElements;
  run_support(*this, "fill", filled, a, 1.0f, 0.0f);
  run_support(*this, "fill", filled, b, 0.04f, 0.0f);
  run_support(*this, "fill", filled, residual, 1.0f, 0.0f);
}

CUdeviceptr Buffers::weights(const Case& test, int launch) const {
  return b +
         launch * camshaft::round_up(test.gemm.n * test.gemm.b_row_stride * hopper::bytes_of(test.gemm.element), 1024);
}

double time_in_graph(const Case& test, const Buffers& buffers, const std::function<void(int)>& enqueue) {
  const double work = double(test.rows()) * test.gemm.n * (test.gemm.b_row_stride + 300);
  const int launches = int(std::clamp(1.5e11 / work, 4.0, 24.0));
  enqueue(0);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamBeginCapture(buffers.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  for (int launch = 0; launch < launches; ++launch) enqueue(launch);
  check(cuStreamEndCapture(buffers.stream, &graph));
  check(cuGraphInstantiate(&executable, graph, 0));
  CUevent start = nullptr, stop = nullptr;
  check(cuEventCreate(&start, 0));
  check(cuEventCreate(&stop, 0));
  std::array<float, 3> milliseconds{};
  for (float& time : milliseconds) {
    check(cuMemsetD32Async(buffers.errors, 0, kBufferElements / 4, buffers.stream));  // Empties the L2 cache.
    check(cuEventRecord(start, buffers.stream));
    check(cuGraphLaunch(executable, buffers.stream));
    check(cuEventRecord(stop, buffers.stream));
    check(cuEventSynchronize(stop));
    check(cuEventElapsedTime(&time, start, stop));
  }
  check(cuEventDestroy(start));
  check(cuEventDestroy(stop));
  check(cuGraphExecDestroy(executable));
  check(cuGraphDestroy(graph));
  std::ranges::sort(milliseconds);
  return 1000.0 * milliseconds[1] / launches;
}

}  // namespace harness

int main(int argc, char** argv) try {
  const std::string mode = argc == 4 ? argv[1] : "";
  if (!std::set<std::string>{"list", "compile", "check", "time", "library"}.contains(mode)) {
    throw std::runtime_error("usage: hopper_bench list|compile|check|time|library CASE_FILE CANDIDATE_COUNT");
  }
  const std::vector<harness::Case> cases = harness::read_cases(argv[2], std::stoul(argv[3]));
  if (mode == "list") {
    for (const harness::Case& test : cases) {
      for (const auto& config : test.configs) std::printf("%s %s\n", test.name.c_str(), name(config).c_str());
    }
  } else if (mode == "compile") {
    harness::compile_all(cases);
  } else {
    return harness::run_all(mode, cases);
  }
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 2;
}
