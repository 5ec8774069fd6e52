#include "backends/cuda/families/hopper/estimate.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

// Nanoseconds, fitted to the times of bench/hopper/workloads.txt.
constexpr double kMultiplyAdd = 0.0003;  // On one multiprocessor, as are all the costs of a byte or an element.
constexpr double kOperandByte = 0.0042;  // Read from shared memory by the tensor cores.
constexpr double kLoadedByte = 0.0023;
constexpr double kContendedByte = 0.0086;  // More, when every multiprocessor loads.
constexpr double kMulticastByte = 0.0042;
constexpr double kTransformedByte = 0.06;
constexpr double kLoadLatency = 320;
constexpr double kStep = 110;
constexpr double kEpilogue = 590;
constexpr double kInstruction = 0.0067;
constexpr double kInstructionLatency = 0.0017;  // More, for a warpgroup that has the multiprocessor to itself.
constexpr double kEpilogueByte = 0.0028;
constexpr double kUnfetchedByte = 0.12;  // More, for a residual when no registers are spare to fetch it early.
constexpr double kStatisticsUnit = 0.052;
constexpr double kMemoryByte = 0.037;
constexpr double kLaunch = 450;
constexpr double kExclusiveLaunch = 670;  // More, when the block must wait for its predecessor's room.
constexpr double kMulticastLaunch = 980;
constexpr double kSplitLaunch = 80;      // For each further block.
constexpr double kCrowdedShare = 0.022;  // Of the main loop: blocks that start early may double up on a multiprocessor.
constexpr double kEarlyCrowdedShare = 0.53;
constexpr double kLateRelease = 3100;  // The least time of a kernel that does not release its successor early.
constexpr double kSentByte = 0.063;
constexpr double kSplitFloatsStep = 180;   // For which a warpgroup splits A and adds up, and multiplies nothing.
constexpr double kSplitFloatsByte = 0.04;  // Of B.

/// The time of two activities that overlap, though not perfectly.
double overlap(double first, double second) { return std::sqrt(std::hypot(first * first, second * second)); }

class Estimate {
 public:
  Estimate(const Gemm& gemm, const Config& config, int multiprocessor_count)
      : gemm_(gemm), config_(config), tiles_(schedule(gemm, config)), multiprocessors_(multiprocessor_count) {
    // Large clusters leave some multiprocessors of each processing cluster unused.
    const int usable = config.split > 2 ? multiprocessor_count * 10 / 11 : multiprocessor_count;
    const int64_t clusters = cluster_count(tiles_, config, multiprocessor_count);
    const int64_t places = std::clamp<int64_t>(usable / cluster_blocks(config), 1, clusters);
    rounds_ = static_cast<double>(divide_up(tiles_.items, places));
    busy_ = static_cast<double>(places * cluster_blocks(config)) / multiprocessor_count;
  }

  double total() const {
    const double main_loop = static_cast<double>(divide_up(tiles_.steps, config_.split)) * step();
    const double alone = main_loop + epilogue_latency();
    const double in_flight = std::min<double>(config_.teams * config_.occupancy, rounds_);
    const double tile = in_flight > 1 ? overlap(overlap(main_loop, epilogue_work()), alone / in_flight) : alone;
    const double share = config_.releases_early ? kEarlyCrowdedShare : kCrowdedShare;
    const double crowded = config_.occupancy > 1 ? main_loop * busy_ * busy_ * share : 0;
    const double running = launch() + crowded + overlap(alone + (rounds_ - 1) * tile, memory());
    return config_.releases_early ? running : overlap(running, kLateRelease);
  }

 private:
  double area() const { return config_.tile_rows * config_.tile_columns; }

  double step() const {
    const auto row_bytes = static_cast<double>(bytes_of(gemm_.element)) * config_.tile_depth * config_.fused_taps;
    const double operand_bytes = (area() / kInstructionRows + config_.tile_rows) * row_bytes;
    // Two products of bytes take the time of one of halves.
    const double products = area() * row_bytes / 2 * kMultiplyAdd;
    const double multiply = splits_floats(gemm_) ? split_products(3 * products, row_bytes)
                                                 : overlap(products, operand_bytes * kOperandByte);

    const SharedLayout shared = shared_layout(gemm_, config_);
    const auto a_bytes = static_cast<double>(shared.a_stage_bytes);
    const double b_bytes = static_cast<double>(shared.b_stage_bytes) / (config_.resident_b ? rounds_ : 1);
    const double multicast_bytes = a_bytes * (config_.cluster_columns - 1) + b_bytes * (config_.cluster_rows - 1);
    const double load = (a_bytes + b_bytes) * (kLoadedByte + kContendedByte * busy_) - multicast_bytes * kMulticastByte;
    const double transform = gemm_.transforms_a ? a_bytes * kTransformedByte : 0;
    const double latency = (kLoadLatency / (config_.stages - 1) + kStep) / std::min<double>(config_.occupancy, rounds_);
    return overlap(overlap(multiply, transform), overlap(load, latency));
  }

  double split_products(double products, double row_bytes) const {
    const double warpgroups = config_.warpgroups * std::min<double>(config_.occupancy, rounds_);
    const double splitting = kSplitFloatsStep * config_.tile_rows / kInstructionRows;
    return overlap(overlap(products, (products + splitting) / warpgroups),
                   config_.tile_columns * row_bytes * kSplitFloatsByte);
  }

  double epilogue_work() const {
    const double statistics = gemm_.statistics ? kStatisticsUnit / unit_columns(gemm_) : 0;
    return area() * (gemm_.epilogue_instructions * kInstruction + gemm_.epilogue_bytes * kEpilogueByte + statistics);
  }

  double epilogue_latency() const {
    const double sums = area() / (config_.warpgroups * kWarpgroupWarps * kWarpSize);
    const double crowding = sums / threads(gemm_, config_).consumer_registers;
    const double unfetched = std::max(gemm_.epilogue_bytes - static_cast<int>(bytes_of(gemm_.element)), 0) * crowding *
                             crowding * kUnfetchedByte;
    const double dependent = gemm_.epilogue_instructions * kInstructionLatency / config_.warpgroups;
    return kEpilogue + epilogue_work() + area() * (dependent + unfetched);
  }

  double memory() const {
    const auto rows = static_cast<double>(gemm_.batch * gemm_.m * gemm_.groups);
    const auto row_bytes = static_cast<double>(gemm_.k * bytes_of(gemm_.element) + gemm_.n * gemm_.epilogue_bytes);
    return rows * row_bytes / multiprocessors_ * kMemoryByte;
  }

  double launch() const {
    const double exclusive = config_.occupancy == 1 || rounds_ > 1 ? kExclusiveLaunch : 0;
    const double multicast = config_.cluster_rows * config_.cluster_columns > 1 ? kMulticastLaunch : 0;
    const double split = (config_.split - 1) * (kSplitLaunch + area() * sizeof(float) * kSentByte / config_.split);
    return kLaunch + exclusive + multicast + split;
  }

  const Gemm& gemm_;
  const Config& config_;
  const Schedule tiles_;
  const int multiprocessors_;
  double rounds_ = 1;  ///< Tiles on the busiest multiprocessor.
  double busy_ = 1;    ///< The share of multiprocessors that have work.
};

}  // namespace

double estimate_nanoseconds(const Gemm& gemm, const Config& config, int multiprocessor_count) {
  return Estimate(gemm, config, multiprocessor_count).total();
}

}  // namespace camshaft::cuda::hopper
