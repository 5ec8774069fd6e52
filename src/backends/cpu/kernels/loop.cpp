#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tiles/compiler.h"

namespace camshaft::cpu {
namespace {

/// Pieces that lie between each other take turns at this many elements, so that memory is swept only once.
constexpr int64_t kBandElements = 32 << 10;

class Loop final : public Tactic {
 public:
  explicit Loop(const Site& site) : threads_(site.threads()) {
    const Value result = site.group().outputs[0];
    for (LoopNest& piece : cut_at_conditions(loops_over_output(site, result.dims(), {}))) {
      pieces_.push_back(compile_tiles(site, std::move(piece), {.stored = result.dtype(), .reorders = true}));
    }
    const int64_t bands = site.count_of(result) / kBandElements;
    const auto has_bands = [&](const TileProgram& piece) { return piece.suits_bands(bands); };
    if (pieces_.size() > 1 && bands >= 2 * int64_t{threads_} && std::ranges::all_of(pieces_, has_bands)) bands_ = bands;
  }

  void run(const Frame& frame) const override {
    if (bands_ == 0) {
      for (const TileProgram& piece : pieces_) piece.run_all(frame, threads_, nullptr, frame.outputs[0]);
      return;
    }
    run_tasks(threads_, bands_, [&](int64_t band, int) {
      for (const TileProgram& piece : pieces_) piece.run_band(frame, band, bands_, frame.outputs[0]);
    });
  }
  std::string description() const override { return "tiled loop"; }

 private:
  std::vector<TileProgram> pieces_;
  int threads_;
  int64_t bands_ = 0;
};

}  // namespace

TacticPtr make_loop(Site& site) { return std::make_unique<Loop>(site); }

}  // namespace camshaft::cpu
