#include "backends/cuda/families/cudnn/cudnn_plan.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "plan/backend.h"

namespace camshaft::cuda::cudnn {
namespace {

constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;

/// Leaves out engines that round more than the model allows or vary from run to run. Some take a second to compile.
bool is_acceptable(const Descriptor& configuration, const EngineChoice& choice) {
  const Descriptor engine =
      configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  for (const auto note : engine.get<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    if (note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
        (note != CUDNN_NUMERICAL_NOTE_TENSOR_CORE || !choice.allows_tensor_cores))
      return false;
  }
  const auto behaviors = engine.get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return choice.allows_compilation ||
         std::find(behaviors.begin(), behaviors.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == behaviors.end();
}

Descriptor new_plan(cudnnHandle_t handle) {
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
}

int64_t workspace_of(const Descriptor& plan) {
  return plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
}

std::optional<Descriptor> best_plan(cudnnHandle_t handle, const Descriptor& graph, EngineChoice choice) {
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                     .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                     .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                     .finalize();
    for (const Descriptor& configuration :
         heuristic.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 32)) {
      if (!is_acceptable(configuration, choice) || choice.rank-- > 0) continue;
      try {
        const Descriptor plan = new_plan(handle).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).finalize();
        if (workspace_of(plan) <= kMostWorkspaceBytes) return plan;
      } catch (const Unsupported&) {
        // The heuristic also lists engines that turn out not to support the problem.
      }
    }
  }
  return std::nullopt;
}

}  // namespace

cudnnDataType_t library_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDNN_DATA_HALF;
    case DType::kBFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::kFloat32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

Descriptor tensor(int64_t uid, cudnnDataType_t type, const Ints& shape, const Ints& strides) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, uid)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kKernelAlignment});
}

Descriptor pointwise(cudnnPointwiseMode_t mode, cudnnDataType_t compute_type) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, compute_type);
}

Descriptor pointwise_operation(const Descriptor& function, const std::vector<Descriptor>& operands,
                               const Descriptor& result) {
  constexpr cudnnBackendAttributeName_t kOperands[] = {
      CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
  for (size_t i = 0; i < operands.size(); ++i) operation.set(kOperands[i], operands[i]);
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result).finalize();
}

std::optional<Plan> find_plan(const Gpu& gpu, PlanCache& cache, std::string_view problem,
                              const std::function<std::vector<Descriptor>()>& describe, const EngineChoice& choice) {
  const std::string key = fmt::format("cudnn {} {} {} {} {}", version(), gpu.target().name, problem,
                                      choice.allows_tensor_cores, choice.rank);
  cudnnHandle_t handle = handle_for(gpu);
  const std::optional<std::string> saved = cache.find(key);
  const auto restore = [&] {
    return new_plan(handle)
        .set_array(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(*saved), saved->data())
        .finalize();
  };
  const auto search = [&] {
    const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                 .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe())
                                 .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                                 .finalize();
    return best_plan(handle, graph, choice);
  };
  const auto attempt = [&](const auto& make) -> std::optional<Descriptor> {
    try {
      return make();
    } catch (const Unsupported& refusal) {
      log_message(LogLevel::kDebug, fmt::format("{}: {}", key, refusal.what()));
      return std::nullopt;
    }
  };
  const auto lock = exclude_recordings();
  std::optional<Descriptor> plan = saved ? attempt(restore) : std::nullopt;
  if (!plan) plan = attempt(search);
  return plan ? std::optional(Plan{handle, *plan, key}) : std::nullopt;
}

PlanCall::PlanCall(Plan plan) : plan_(std::move(plan)), workspace_bytes_(workspace_of(plan_.descriptor)) {}

void PlanCall::save(PlanCache& cache) const {
  try {
    if (!cache.find(plan_.key))
      cache.store(plan_.key, plan_.descriptor.get_text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION));
  } catch (const Unsupported&) {
    // Not every engine can be serialized. The heuristic finds such a one again.
  }
}

void PlanCall::execute(Queue& queue, const Ints& uids, std::span<void* const> pointers, const Buffers& buffers) const {
  cudnn::execute(plan_.handle, plan_.descriptor, queue.stream(), uids, pointers, pointer_to(buffers.workspace));
}

}  // namespace camshaft::cuda::cudnn
