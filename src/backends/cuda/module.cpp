// The CUDA back end, and what the module exports.
#include "backends/cuda/fusion_rules.h"
#include "backends/cuda/kernel.h"
#include "backends/cuda/lowering/lowering.h"
#include "backends/cuda/stream.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/text.h"
#include "plan/backend.h"

namespace camshaft::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  /// With no `gpu`, it can only compile.
  CudaBackend(std::shared_ptr<Gpu> gpu, Target target)
      : gpu_(std::move(gpu)), target_(std::move(target)), rules_(target_) {}

  Device device() const override { return {Device::Kind::kCuda, gpu_ ? gpu_->index() : 0}; }
  std::string device_name() const override { return target_.name; }
  std::optional<PeakRates> peak_rates() const override { return gpu_ ? peak_rates_of(gpu_->index()) : std::nullopt; }
  std::optional<size_t> weight_bytes() const override {
    return gpu_ ? std::optional(gpu_->uploaded_bytes()) : std::nullopt;
  }
  void lower(Graph& graph, const PlanOptions& /*options*/) const override { lower_for_cuda(graph, target_); }
  const FusionRules& fusion_rules() const override { return rules_; }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const KernelGroup* const> groups,
                                               const PlanOptions& options) override {
    Target target = target_;
    target.allow_tf32 = options.allow_tf32;
    return make_kernels(groups, gpu_, target, options);
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return present_gpu()->allocate(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(present_gpu()); }

 private:
  const std::shared_ptr<Gpu>& present_gpu() const {
    if (!gpu_) throw Error("this back end was opened with no GPU, and can only compile");
    return gpu_;
  }

  std::shared_ptr<Gpu> gpu_;
  Target target_;
  CudaFusionRules rules_;
};

void require_supported(const Target& target) {
  if (target.architecture >= kOldestArchitecture) return;
  throw Error(fmt::format("{} has compute capability {}.{}, and CUDA 13 needs 7.5 or later", target.name,
                          target.architecture / 10, target.architecture % 10),
              "use a Turing or newer GPU, or the CPU");
}

std::shared_ptr<Backend> open(int device_index) {
  require_supported(describe_gpu(device_index));
  auto gpu = std::make_shared<Gpu>(device_index);
  return std::make_shared<CudaBackend>(gpu, gpu->target());
}

std::shared_ptr<Backend> open_offline(int architecture) {
  const int shared_kib = architecture == 90 || architecture == 100 ? 227 : architecture < 80 ? 64 : 99;
  const Target target{.name = fmt::format("sm_{}", architecture),
                      .architecture = architecture,
                      .multiprocessors = 132,
                      .max_shared_bytes = shared_kib << 10};
  require_supported(target);
  return std::make_shared<CudaBackend>(nullptr, target);
}

std::string describe_driver() {
  int version = 0;
  expect(driver().cuDriverGetVersion(&version), "query the driver");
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
      require_supported(target);
      return fmt::format("{} (sm_{}, {} multiprocessors)", target.name, target.architecture, target.multiprocessors);
    });
  }
  look_at("NVRTC", describe_nvrtc);
  look_at("cuBLASLt", describe_cublas);
  look_at("cuDNN", describe_cudnn);
  return findings;
}

}  // namespace
}  // namespace camshaft::cuda

extern "C" const camshaft::CudaModule* camshaft_cuda_module() {
  static constexpr camshaft::CudaModule kModule{camshaft::cuda::open, camshaft::cuda::examine,
                                                camshaft::cuda::open_offline};
  return &kModule;
}
