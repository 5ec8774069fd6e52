// The CUDA back end, and what the module exports.
#include "backends/cuda/families/table.h"
#include "backends/cuda/fusion_rules.h"
#include "backends/cuda/kernel.h"
#include "backends/cuda/lowering/lowering.h"
#include "backends/cuda/stream.h"
#include "backends/cuda/toolkit.h"
#include "base/text.h"
#include "plan/backend.h"

namespace camshaft::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  /// With no `gpu`, it can only compile.
  CudaBackend(std::shared_ptr<Gpu> gpu, Target target)
      : gpu_(std::move(gpu)), target_(std::move(target)), planned_device_(target_.name), rules_(target_) {}

  Device device() const override { return {Device::Kind::kCuda, gpu_ ? gpu_->index() : 0}; }
  std::string device_name() const override { return gpu_ ? gpu_->target().name : target_.name; }
  std::string planned_device() const override { return planned_device_; }

  /// Kernels' sources and their ranking follow the number of multiprocessors, so another number would miss the plans.
  /// They are right on any number.
  void adopt_plans_for(std::string_view planned_device) override {
    if (!gpu_ || !is_known_architecture(target_.architecture)) return;
    Target typical = typical_target(target_.architecture);
    if (planned_device != typical.name || typical.max_shared_bytes > target_.max_shared_bytes) return;
    planned_device_ = typical.name;
    // What is timed from now on must not pass for a choice among the card's own tactics.
    typical.name = fmt::format("{} as {}", target_.name, typical.name);
    target_ = std::move(typical);
    tf32_target_ = with_tf32(target_);
  }

  std::optional<PeakRates> peak_rates() const override { return gpu_ ? peak_rates_of(gpu_->index()) : std::nullopt; }
  std::optional<size_t> weight_bytes() const override {
    return gpu_ ? std::optional(gpu_->uploaded_bytes()) : std::nullopt;
  }
  void lower(Graph& graph, const PlanOptions& options) const override { lower_for_cuda(graph, target_for(options)); }
  const FusionRules& fusion_rules(const PlanOptions& options) const override {
    return options.allow_tf32 ? tf32_rules_ : rules_;
  }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const KernelGroup* const> groups,
                                               const PlanOptions& options) override {
    return make_kernels(groups, gpu_, target_for(options), options);
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return present_gpu()->allocate(bytes); }
  std::shared_ptr<void> allocate_mapped(size_t bytes) override { return present_gpu()->allocate_pinned(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(present_gpu()); }

 private:
  static Target with_tf32(Target target) {
    target.allow_tf32 = true;
    return target;
  }
  const Target& target_for(const PlanOptions& options) const { return options.allow_tf32 ? tf32_target_ : target_; }

  const std::shared_ptr<Gpu>& present_gpu() const {
    if (!gpu_) {
      throw Error(
          fmt::format("an engine cannot run on sm_{}, which is an architecture and not a device", target_.architecture),
          "save it and load it on such a card, or choose the device cuda or cpu");
    }
    return gpu_;
  }

  std::shared_ptr<Gpu> gpu_;
  Target target_;
  std::string planned_device_;
  CudaFusionRules rules_;
  Target tf32_target_ = with_tf32(target_);
  CudaFusionRules tf32_rules_{tf32_target_};
};

std::optional<std::string> find_nvrtc(int newest_cuda) {
  try {
    return describe_nvrtc(newest_cuda);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A card that needs CUDA 12 is refused unless that NVRTC is here, so that `auto` takes the CPU.
void require_supported(const Target& target) {
  const std::string card =
      fmt::format("{} has compute capability {}.{}", target.name, target.architecture / 10, target.architecture % 10);
  if (target.architecture < known_architectures().front().number) {
    throw Error(card + ", and Camshaft needs 6.0 or later", "use a Pascal or newer GPU, or the CPU");
  }
  if (newest_cuda_for(target.architecture) == kNewestCuda || find_nvrtc(kOldestCuda)) return;

  const bool is_old_card = target.features().newest_cuda < kNewestCuda;
  const std::string need = is_old_card ? card : fmt::format("the driver of {} supports only CUDA 12", target.name);
  const std::optional<std::string> newer = find_nvrtc(kNewestCuda);
  throw Error(newer ? fmt::format("{}, which is too old for the NVRTC found, {}", need, *newer)
                    : need + ", and CUDA 12's NVRTC is not installed",
              install_remedy("NVRTC", kOldestCuda));
}

std::string usable_name(int device_index) {
  const Target target = describe_gpu(device_index);
  require_supported(target);
  if (is_prohibited(device_index)) {
    throw Error(fmt::format("the compute mode of {} is \"prohibited\"", target.name), "choose another GPU, or the CPU");
  }
  return target.name;
}

std::shared_ptr<Backend> open(int device_index) {
  usable_name(device_index);
  auto gpu = std::make_shared<Gpu>(device_index);
  return std::make_shared<CudaBackend>(gpu, gpu->target());
}

std::shared_ptr<Backend> open_offline(int architecture) {
  const Target target = typical_target(architecture);
  require_supported(target);
  return std::make_shared<CudaBackend>(nullptr, target);
}

std::string describe_driver() {
  const int version = driver_version();
  return fmt::format("CUDA {}.{} ({})", version / 1000, version % 1000 / 10, driver().library.path());
}

std::vector<CudaModule::Finding> examine() {
  std::vector<CudaModule::Finding> findings;
  const auto look_at = [&](std::string subject, const std::function<std::string()>& describe) {
    try {
      findings.push_back({subject, describe()});
    } catch (const Error& error) {
      const Diagnostic& problem = error.diagnostics().front();
      findings.push_back({std::move(subject), problem.cause, problem.remedy.empty() ? kDriverRemedy : problem.remedy});
    }
  };
  int gpus = 0;
  look_at("driver", [&] {
    gpus = count_gpus();
    return describe_driver();
  });
  for (int index = 0; index < gpus; ++index) {
    look_at(fmt::format("GPU {}", index), [&] {
      const Target target = describe_gpu(index);
      return fmt::format("{} (sm_{}, {} multiprocessors)", usable_name(index), target.architecture,
                         target.multiprocessors);
    });
  }
  look_at("NVRTC", [] { return describe_nvrtc(newest_cuda_for(newest_architecture())); });
  for (const Family* family : all_families()) {
    if (family->describe_library != nullptr) look_at(std::string(family->name), family->describe_library);
  }
  return findings;
}

}  // namespace
}  // namespace camshaft::cuda

extern "C" const camshaft::CudaModule* camshaft_cuda_module() {
  static constexpr camshaft::CudaModule kModule{camshaft::cuda::count_gpus, camshaft::cuda::usable_name,
                                                camshaft::cuda::open, camshaft::cuda::examine,
                                                camshaft::cuda::open_offline};
  return &kModule;
}
