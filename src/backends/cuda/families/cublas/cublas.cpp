// Matrix products on cuBLASLt. It is column-major, so it computes the transposed product, with B first.
#include <cublasLt.h>

#include <algorithm>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/library_tactics.h"
#include "backends/cuda/toolkit.h"
#include "base/dtypes.h"
#include "base/text.h"
#include "plan/backend.h"

namespace camshaft::cuda {
namespace {

constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;

struct CublasLt {
  SharedLibrary library = open_toolkit_library("libcublasLt", "cuBLAS", newest_cuda_for(newest_architecture()));
  CAMSHAFT_IMPORT(cublasLtGetVersion);
  CAMSHAFT_IMPORT(cublasLtGetStatusString);
  CAMSHAFT_IMPORT(cublasLtCreate);
  CAMSHAFT_IMPORT(cublasLtMatmul);
  CAMSHAFT_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  CAMSHAFT_IMPORT(cublasLtMatmulDescCreate);
  CAMSHAFT_IMPORT(cublasLtMatmulDescDestroy);
  CAMSHAFT_IMPORT(cublasLtMatmulDescSetAttribute);
  CAMSHAFT_IMPORT(cublasLtMatrixLayoutCreate);
  CAMSHAFT_IMPORT(cublasLtMatrixLayoutDestroy);
  CAMSHAFT_IMPORT(cublasLtMatrixLayoutSetAttribute);
  CAMSHAFT_IMPORT(cublasLtMatmulPreferenceCreate);
  CAMSHAFT_IMPORT(cublasLtMatmulPreferenceDestroy);
  CAMSHAFT_IMPORT(cublasLtMatmulPreferenceSetAttribute);
};

const CublasLt& cublas() {
  static const CublasLt* const api = new CublasLt;
  return *api;
}

void expect(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(fmt::format("cuBLASLt failed: {}", cublas().cublasLtGetStatusString(status)));
}

cublasLtHandle_t handle_for(const Gpu& gpu) {
  return gpu.library_state<cublasLtHandle_t>([] {
    cublasLtHandle_t handle = nullptr;
    expect(cublas().cublasLtCreate(&handle));
    return handle;
  });
}

cudaDataType_t library_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDA_R_16F;
    case DType::kBFloat16: return CUDA_R_16BF;
    case DType::kFloat32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

Owned<cublasLtMatrixLayout_t> make_layout(DType dtype, int64_t inner, int64_t outer, int64_t leading_stride,
                                          int32_t batches, int64_t batch_stride) {
  const CublasLt& api = cublas();
  cublasLtMatrixLayout_t layout = nullptr;
  expect(api.cublasLtMatrixLayoutCreate(&layout, library_type(dtype), inner, outer, leading_stride));
  Owned<cublasLtMatrixLayout_t> owner(layout, api.cublasLtMatrixLayoutDestroy);
  if (batches > 1) {
    expect(api.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, sizeof(batches)));
    expect(api.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride,
                                                sizeof(batch_stride)));
  }
  return owner;
}

struct Matrix {
  int slot = 0;
  int64_t offset_bytes = 0;
  cublasOperation_t operation = CUBLAS_OP_N;
  Owned<cublasLtMatrixLayout_t> layout;

  const void* pointer(const Buffers& buffers) const { return pointer_to(buffers.inputs[slot] + offset_bytes); }
  uint32_t alignment() const {
    const int64_t bits = offset_bytes | static_cast<int64_t>(kKernelAlignment);
    return static_cast<uint32_t>(bits & -bits);
  }
};

struct CublasCall : TacticCall {
  /// The bias's address is part of the description, so each use makes its own.
  Owned<cublasLtMatmulDesc_t> describe(const void* bias) const {
    const CublasLt& api = cublas();
    cublasLtMatmulDesc_t description = nullptr;
    expect(
        api.cublasLtMatmulDescCreate(&description, compute, compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F));
    Owned<cublasLtMatmulDesc_t> owner(description, api.cublasLtMatmulDescDestroy);
    const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
      expect(api.cublasLtMatmulDescSetAttribute(description, name, &value, sizeof(value)));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, b.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a.operation);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue.bias
                                           ? (epilogue.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                           : (epilogue.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT));
    if (epilogue.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    return owner;
  }

  bool choose_algorithm(int rank) {
    const auto lock = exclude_recordings();
    const CublasLt& api = cublas();
    cublasLtMatmulPreference_t preference = nullptr;
    expect(api.cublasLtMatmulPreferenceCreate(&preference));
    const Owned<cublasLtMatmulPreference_t> owner(preference, api.cublasLtMatmulPreferenceDestroy);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      expect(api.cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(value)));
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    // The other schemes add partial sums in the output's type.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b.alignment());
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a.alignment());
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t{kKernelAlignment});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t{kKernelAlignment});
    std::vector<cublasLtMatmulHeuristicResult_t> found(rank + 1);
    int count = 0;
    // The heuristic reads only the alignment of the bias's address.
    const cublasStatus_t status = api.cublasLtMatmulAlgoGetHeuristic(
        handle, describe(pointer_to(kKernelAlignment)).get(), b.layout.get(), a.layout.get(), addend.get(),
        result.get(), preference, rank + 1, found.data(), &count);
    algorithm = found.back();
    return status == CUBLAS_STATUS_SUCCESS && count > rank && algorithm.state == CUBLAS_STATUS_SUCCESS;
  }

  size_t workspace_bytes() const override { return algorithm.workspaceSize; }
  bool uses_library() const override { return true; }

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    const auto lock = exclude_recordings();
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const auto number = [&](int value) {
      return compute == CUBLAS_COMPUTE_64F ? static_cast<const void*>(kDoubles + value) : kFloats + value;
    };
    void* output = pointer_to(buffers.outputs.front());
    const auto description = describe(epilogue.bias ? pointer_to(buffers.inputs[*epilogue.bias]) : nullptr);
    expect(cublas().cublasLtMatmul(handle, description.get(), number(1), b.pointer(buffers), b.layout.get(),
                                   a.pointer(buffers), a.layout.get(), number(epilogue.residual ? 1 : 0),
                                   epilogue.residual ? pointer_to(buffers.inputs[*epilogue.residual]) : output,
                                   addend.get(), output, result.get(), &algorithm.algo, pointer_to(buffers.workspace),
                                   algorithm.workspaceSize, queue.stream()));
  }

  cublasLtHandle_t handle = nullptr;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  LibraryEpilogue epilogue;
  Matrix a;
  Matrix b;
  Owned<cublasLtMatrixLayout_t> addend;
  Owned<cublasLtMatrixLayout_t> result;
  cublasLtMatmulHeuristicResult_t algorithm{};
};

class CublasTactic : public Tactic {
 public:
  explicit CublasTactic(LibraryJob job) : job_(std::move(job)) {}

  std::string name() const override {
    return fmt::format("cuBLASLt{} #{}", job_.epilogue.is_empty() ? "" : "-fused", job_.rank);
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    const Product& product = *job_.product;
    const int64_t m = bindings.evaluate(product.m);
    const int64_t n = bindings.evaluate(product.n);
    const int64_t k = bindings.evaluate(product.k);
    const int64_t batch = bindings.evaluate(product.batch);
    if (k == 0 || std::max({m, n, k, batch}) > INT32_MAX) return nullptr;
    const auto batches = static_cast<int32_t>(batch);

    const auto describe = [&](const Factor& factor, const FactorPlace& place, int64_t rows, bool wants_k_major,
                              Matrix& matrix) {
      const int64_t inner = place.is_k_major ? k : rows;
      const int64_t leading_stride = bindings.evaluate(place.leading_stride);
      if (leading_stride < inner) return false;
      matrix = {place.slot, bindings.evaluate(place.offset) * factor.element_bytes(),
                place.is_k_major == wants_k_major ? CUBLAS_OP_N : CUBLAS_OP_T,
                make_layout(factor.dtype, inner, place.is_k_major ? rows : k, leading_stride, batches,
                            bindings.evaluate(place.batch_stride))};
      return true;
    };
    auto call = std::make_unique<CublasCall>();
    if (!describe(product.a, product.a_place.value(), m, true, call->a) ||
        !describe(product.b, product.b_place.value(), n, false, call->b))
      return nullptr;
    call->handle = handle_for(gpu);
    call->epilogue = job_.epilogue;
    const int64_t row_stride = bindings.evaluate(job_.result.row_stride.value());
    call->result = make_layout(job_.result.dtype, n, m, row_stride, batches, m * row_stride);
    call->addend = job_.epilogue.residual ? make_layout(job_.result.dtype, n, m, n, batches, m * n) : call->result;
    if (product.sum_dtype == DType::kFloat64) call->compute = CUBLAS_COMPUTE_64F;
    if (product.a.dtype == DType::kFloat32 && product.allows_tf32) call->compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    return call->choose_algorithm(job_.rank) ? std::move(call) : nullptr;
  }

 private:
  LibraryJob job_;
};

std::string describe_cublas() {
  const size_t version = cublas().cublasLtGetVersion();
  return fmt::format("{}.{}.{} ({})", version / 10000, version / 100 % 100, version % 100, cublas().library.path());
}

void propose(const Request& request, Tactics& tactics) {
  if (!request.product->a_place || !request.product->b_place) return;
  propose_library_tactics(
      request, LibraryResult::kStridedRows,
      [](LibraryJob job) { return std::make_unique<CublasTactic>(std::move(job)); }, tactics);
}

bool supports(const Anchor& anchor) {
  return anchor.is(Op::kMatmul) && is_float(anchor.product->a.dtype) &&
         anchor.product->b.dtype == anchor.product->a.dtype;
}

}  // namespace

extern const Family kCublasFamily{
    .name = "cuBLASLt",
    .supports = supports,
    .propose = propose,
    .reads_strided = reads_matrix,
    .takes_epilogue = true,
    .describe_library = describe_cublas,
};

}  // namespace camshaft::cuda
