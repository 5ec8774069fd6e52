// The ways to run a Gemm, and their ranking.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/families/hopper/gemm.h"

namespace camshaft::cuda::hopper {

/// A block has one producer, which fills a ring of shared-memory stages, and `teams` teams of consumers.
struct Config {
  int tile_rows = 128;
  int tile_columns = 128;
  int tile_depth = 64;      ///< Elements of k in one stage, which make 32, 64 or 128 bytes.
  int warpgroups = 1;       ///< In one team. They share a tile's rows.
  int teams = 1;            ///< Teams take tiles in turn, so that one's epilogue overlaps another's main loop.
  int cluster_rows = 1;     ///< Blocks with different rows that share B by multicast.
  int cluster_columns = 1;  ///< Blocks with different columns that share A by multicast.
  int split = 1;            ///< Blocks that share a tile's k and add their sums through distributed shared memory.
  int fused_taps = 1;       ///< Horizontal filter taps that read one copy of A at different offsets.
  int occupancy = 1;        ///< Blocks that fit on one multiprocessor.
  int stages = 4;
  bool resident_b = false;  ///< A block keeps to one tile of columns, and loads that part of B only once.
  /// The next kernel may start before the preceding one has ended. That hides the launch of the very shortest kernels,
  /// but lets blocks double up on some multiprocessors while others idle.
  bool releases_early = false;

  bool operator==(const Config&) const = default;
};

/// Whether `config` can run `gemm`. The answer does not depend on `batch`, `m` or the image's size.
bool fits(const Gemm& gemm, const Config& config);

/// Configurations that fit a supported `gemm`, fastest first by estimate. There is at least one.
std::vector<Config> candidates(const Gemm& gemm, int multiprocessor_count);

/// A stable name, such as "128x192x64_w1_t2_c2x1_k1_f1_o1_s5_r0_e0", that holds every field.
std::string name(const Config& config);
std::optional<Config> parse_config(std::string_view name);

}  // namespace camshaft::cuda::hopper
