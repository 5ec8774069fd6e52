#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// One launch of a kernel that KernelWriter wrote. It is left out at shapes that give it no blocks.
struct Grid {
  std::shared_ptr<DeviceFunction> function;
  Dim blocks_x = 1;
  Dim blocks_y = 1;
  int threads = 1;
  int shared_bytes = 0;
  /// The tactic declines the shapes at which this does not hold.
  Dim condition = 1;
  // As in LaunchShape.
  bool is_cooperative = false;
  bool can_go_back = false;
  /// If set, the grid only copies this input to the first output, and is left out where they are the same memory.
  std::optional<int> copied_input;
};

/// A tactic that is a fixed list of grids.
std::unique_ptr<Tactic> generated_tactic(std::string name, const KernelGroup& group, std::vector<Grid> grids,
                                         Dim workspace_bytes = 0);

inline std::string launch_bounds(int threads) { return "__launch_bounds__(" + std::to_string(threads) + ")"; }

}  // namespace camshaft::cuda
