#include "backends/cuda/tactics/generated_tactic.h"

namespace camshaft::cuda {
namespace {

struct GeneratedCall : Call {
  GeneratedCall(KernelArguments shared_arguments, size_t workspace_size)
      : arguments(std::move(shared_arguments)), workspace(workspace_size) {}

  size_t workspace_bytes() const override { return workspace; }
  void enqueue(Queue& queue, const Buffers& buffers) const override {
    for (const auto& [function, shape] : launches) arguments.launch(queue, function, shape, buffers);
  }

  KernelArguments arguments;
  size_t workspace;
  std::vector<std::pair<CUfunction, LaunchShape>> launches;
};

class GeneratedTactic : public Tactic {
 public:
  GeneratedTactic(std::string name, const KernelGroup& group, std::vector<Pass> passes, Dim workspace_bytes)
      : name_(std::move(name)),
        group_(group),
        passes_(std::move(passes)),
        workspace_bytes_(std::move(workspace_bytes)) {}

  std::string name() const override { return name_; }

  DeviceFunctions functions() const override {
    DeviceFunctions functions;
    for (const Pass& pass : passes_) functions.push_back(pass.function);
    return functions;
  }

  std::unique_ptr<Call> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    auto call = std::make_unique<GeneratedCall>(KernelArguments(group_, bindings), bindings.evaluate(workspace_bytes_));
    for (const Pass& pass : passes_) {
      const int64_t blocks_x = bindings.evaluate(pass.blocks_x);
      const int64_t blocks_y = bindings.evaluate(pass.blocks_y);
      if (blocks_x > INT32_MAX || blocks_y > UINT16_MAX) return nullptr;
      if (blocks_x <= 0 || blocks_y <= 0) continue;
      const LaunchShape shape{static_cast<unsigned>(blocks_x), static_cast<unsigned>(blocks_y),
                              static_cast<unsigned>(pass.threads), static_cast<unsigned>(pass.shared_bytes)};
      call->launches.emplace_back(pass.function->load(gpu, shape.shared_bytes), shape);
    }
    return call;
  }

 private:
  std::string name_;
  const KernelGroup& group_;
  std::vector<Pass> passes_;
  Dim workspace_bytes_;
};

}  // namespace

std::unique_ptr<Tactic> generated_tactic(std::string name, const KernelGroup& group, std::vector<Pass> passes,
                                         Dim workspace_bytes) {
  return std::make_unique<GeneratedTactic>(std::move(name), group, std::move(passes), std::move(workspace_bytes));
}

}  // namespace camshaft::cuda
