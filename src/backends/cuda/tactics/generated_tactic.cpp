#include "backends/cuda/tactics/generated_tactic.h"

#include <algorithm>
#include <tuple>

namespace camshaft::cuda {
namespace {

struct GeneratedCall : TacticCall {
  GeneratedCall(KernelArguments shared_arguments, size_t workspace_size)
      : arguments(std::move(shared_arguments)), workspace(workspace_size) {}

  size_t workspace_bytes() const override { return workspace; }
  void enqueue(Queue& queue, const Buffers& buffers) const override {
    for (const auto& [function, shape, copied_input] : launches) {
      if (copied_input && buffers.inputs[*copied_input] == buffers.outputs.front()) continue;
      arguments.launch(queue, function, shape, buffers);
    }
  }

  KernelArguments arguments;
  size_t workspace;
  std::vector<std::tuple<CUfunction, LaunchShape, std::optional<int>>> launches;
};

class GeneratedTactic : public Tactic {
 public:
  GeneratedTactic(std::string name, const KernelGroup& group, std::vector<Grid> grids, Dim workspace_bytes)
      : name_(std::move(name)),
        symbols_(symbols_of(group)),
        grids_(std::move(grids)),
        workspace_bytes_(std::move(workspace_bytes)) {}

  std::string name() const override { return name_; }

  bool has_conditions() const override {
    return std::ranges::any_of(grids_, [](const Grid& grid) { return grid.condition != 1; });
  }

  DeviceFunctions functions() const override {
    DeviceFunctions functions;
    for (const Grid& grid : grids_) functions.push_back(grid.function);
    return functions;
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    auto call =
        std::make_unique<GeneratedCall>(KernelArguments(symbols_, bindings), bindings.evaluate(workspace_bytes_));
    for (const Grid& grid : grids_) {
      const int64_t blocks_x = bindings.evaluate(grid.blocks_x);
      const int64_t blocks_y = bindings.evaluate(grid.blocks_y);
      if (blocks_x > INT32_MAX || blocks_y > UINT16_MAX || bindings.evaluate(grid.condition) == 0) return nullptr;
      if (blocks_x <= 0 || blocks_y <= 0) continue;
      const LaunchShape shape{static_cast<unsigned>(blocks_x),
                              static_cast<unsigned>(blocks_y),
                              static_cast<unsigned>(grid.threads),
                              static_cast<unsigned>(grid.shared_bytes),
                              grid.is_cooperative,
                              grid.can_go_back};
      call->launches.emplace_back(grid.function->load(gpu, shape.shared_bytes, needs_large_cache(shape, gpu.target())),
                                  shape, grid.copied_input);
    }
    return call;
  }

 private:
  std::string name_;
  Dims symbols_;
  std::vector<Grid> grids_;
  Dim workspace_bytes_;
};

}  // namespace

std::unique_ptr<Tactic> generated_tactic(std::string name, const KernelGroup& group, std::vector<Grid> grids,
                                         Dim workspace_bytes) {
  return std::make_unique<GeneratedTactic>(std::move(name), group, std::move(grids), std::move(workspace_bytes));
}

}  // namespace camshaft::cuda
