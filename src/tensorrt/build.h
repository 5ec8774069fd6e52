// A builder config's settings, and what they make of a network.
#pragma once

#include <camshaft/engine.h>

#include "tensorrt/assemble.h"
#include "tensorrt/engine_notes.h"

namespace camshaft::tensorrt {

struct Calibrator {
  bool takes_min_max = false;
  int64_t batch_size = 1;  ///< Of an implicit batch.
  std::function<std::string()> read_cache;
  /// The address of each named input, or none after the last batch.
  std::function<std::vector<const void*>(const std::vector<std::string>& names)> next_batch;
  std::function<void(const std::string&)> write_cache;
};

/// Phases do not nest.
struct ProgressMonitor {
  std::function<void(const std::string& phase, int64_t step_count)> start;
  /// False cancels the build.
  std::function<bool(const std::string& phase, int64_t step)> complete_step;
  std::function<void(const std::string& phase)> finish;
};

struct BuildSettings {
  uint32_t flags = 0;  ///< Of BuilderFlag.
  int optimization_level = 3;
  int profiling_verbosity = 0;
  int64_t max_batch = 1;  ///< Of an implicit batch.
  /// Whether int64 inputs and outputs are bound as int32, as they were before version 10.
  bool narrows_int64 = false;
  std::vector<Profile> profiles;
  std::optional<Profile> calibration_profile;
  std::optional<Calibrator> calibrator;
  std::optional<ProgressMonitor> monitor;
  std::optional<Device> device;  ///< As in RuntimeOptions.
  Log log;
  std::function<void()> poll;  ///< May be empty. It is called at intervals, and may throw to interrupt the build.
};

Engine build_network(Network& network, const BuildSettings& settings);

/// Its first step, for a caller that chooses the build's options itself. It configures the plugins for the profiles in
/// `notes`, completes those, and turns off in `runtime` what plugins rule out.
Assembly assemble_to_build(Network& network, const BuildSettings& settings, EngineNotes& notes,
                           RuntimeOptions& runtime);

}  // namespace camshaft::tensorrt
