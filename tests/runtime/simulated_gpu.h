// A back end that behaves as a GPU does, as far as the executor can tell, and counts what is asked of it.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "plan/backend.h"

namespace camshaft {

struct GpuCounts {
  int waits = 0;  ///< Times that the host waited for work that was in flight.
  int uploads = 0;
  int downloads = 0;
  int copies = 0;
  int prepared = 0;
  int launched = 0;
  int schedules = 0;
  int repeats_expected = 0;
  int allocations = 0;
  int streams = 0;
};

/// Its kernels are the interpreter. New memory and workspaces are filled with garbage, and a schedule runs in the
/// least natural order that its dependencies allow, so a missing dependency or an overlap spoils the results.
class SimulatedGpu : public Backend {
 public:
  static constexpr Device kDevice{Device::Kind::kCuda, 0};

  GpuCounts counts;
  /// Whether kernels are skipped, which leaves the executor's own work.
  bool is_idle = false;
  size_t memory_limit_bytes = std::numeric_limits<size_t>::max();
  std::shared_ptr<size_t> bytes_in_use = std::make_shared<size_t>(0);
  /// Those of the latest schedule.
  std::vector<std::vector<int>> dependencies;

  Device device() const override { return kDevice; }
  std::string device_name() const override { return "simulated GPU"; }
  std::optional<PeakRates> peak_rates() const override { return PeakRates{.bytes = 1000, .float32_flops = 100}; }
  void lower(Graph& /*graph*/, const PlanOptions& /*options*/) const override {}
  const FusionRules& fusion_rules(const PlanOptions& options) const override;
  std::vector<std::unique_ptr<Kernel>> compile(std::span<const KernelGroup* const> groups,
                                               const PlanOptions& options) override;
  std::shared_ptr<void> allocate(size_t bytes) override;
  std::unique_ptr<Stream> make_stream() override;
};

/// Counts every call of operator new in this test program.
size_t heap_allocations();

}  // namespace camshaft
