// What the cuDNN families share: describing a graph, and finding, saving and running its plan.
#pragma once

#include <functional>
#include <optional>

#include "backends/cuda/families/cudnn/cudnn_graph.h"
#include "backends/cuda/tactic.h"

namespace camshaft::cuda::cudnn {

cudnnDataType_t library_type(DType dtype);
/// These two are not yet finalized.
Descriptor tensor(int64_t uid, cudnnDataType_t type, const Ints& shape, const Ints& strides);
Descriptor pointwise(cudnnPointwiseMode_t mode, cudnnDataType_t compute_type = CUDNN_DATA_FLOAT);
Descriptor pointwise_operation(const Descriptor& function, const std::vector<Descriptor>& operands,
                               const Descriptor& result);

struct EngineChoice {
  int rank = 0;  ///< In the order of cuDNN's heuristic.
  bool allows_tensor_cores = true;
  bool allows_compilation = false;
};

struct Plan {
  cudnnHandle_t handle;
  Descriptor descriptor;
  std::string key;
};

/// The one that `cache` has, or else a new one for the operations that `describe` gives. `problem` tells graphs apart.
std::optional<Plan> find_plan(const Gpu& gpu, PlanCache& cache, std::string_view problem,
                              const std::function<std::vector<Descriptor>()>& describe, const EngineChoice& choice);

class PlanCall : public TacticCall {
 public:
  explicit PlanCall(Plan plan);

  size_t workspace_bytes() const override { return workspace_bytes_; }
  bool uses_library() const override { return true; }
  void save(PlanCache& cache) const override;

 protected:
  void execute(Queue& queue, const Ints& uids, std::span<void* const> pointers, const Buffers& buffers) const;

 private:
  Plan plan_;
  size_t workspace_bytes_;
};

}  // namespace camshaft::cuda::cudnn
