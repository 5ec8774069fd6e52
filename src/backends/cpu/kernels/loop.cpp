#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tiles/compiler.h"

namespace camshaft::cpu {
namespace {

class Loop final : public Tactic {
 public:
  explicit Loop(const Site& site) : threads_(site.threads()) {
    const Value result = site.group().outputs[0];
    for (LoopNest& piece : cut_at_conditions(loops_over_output(site, result.dims(), {}))) {
      pieces_.push_back(compile_tiles(site, std::move(piece), {.stored = result.dtype(), .reorders = true}));
    }
  }

  void run(const Frame& frame) const override {
    for (const TileProgram& piece : pieces_) piece.run_all(frame, threads_, nullptr, frame.outputs[0]);
  }
  std::string description() const override { return "tiled loop"; }

 private:
  std::vector<TileProgram> pieces_;
  int threads_;
};

}  // namespace

TacticPtr make_loop(Site& site) { return std::make_unique<Loop>(site); }

}  // namespace camshaft::cpu
