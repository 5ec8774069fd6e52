#include <algorithm>
#include <map>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tiles/compiler.h"

namespace camshaft::cpu {
namespace {

/// Pieces that lie between each other take turns at this many elements, so that memory is swept only once.
constexpr int64_t kBandElements = 32 << 10;

/// A literal that covers most of the output, as wide padding does. One sweep that stores it everywhere, before the
/// other pieces, is faster than leaving gaps for them.
std::optional<uint64_t> find_background(const Site& site, const std::vector<TileProgram>& pieces) {
  const int64_t elements = site.count_of(site.group().outputs[0]);
  const auto may_share_memory = [&](Value input) { return site.count_of(input) == elements; };
  if (pieces.size() == 1 || !site.group().output_spacing.is_dense() ||
      std::ranges::any_of(site.group().inputs, may_share_memory)) {
    return std::nullopt;
  }
  std::map<uint64_t, int64_t> covered;
  for (const TileProgram& piece : pieces) {
    const std::optional<uint64_t> literal = piece.literal();
    if (literal && (covered[*literal] += piece.elements()) >= elements - elements / 4) return literal;
  }
  return std::nullopt;
}

class Loop final : public Tactic {
 public:
  explicit Loop(const Site& site)
      : threads_(site.threads()),
        elements_(site.count_of(site.group().outputs[0])),
        element_bytes_(static_cast<int64_t>(size_of(site.group().outputs[0].dtype()))) {
    const Value result = site.group().outputs[0];
    for (LoopNest& piece : cut_at_conditions(loops_over_output(site, result.dims(), {}))) {
      pieces_.push_back(compile_tiles(site, std::move(piece), {.stored = result.dtype(), .reorders = true}));
    }
    background_ = find_background(site, pieces_);
    if (background_) std::erase_if(pieces_, [&](const TileProgram& piece) { return piece.literal() == background_; });
    const int64_t bands = elements_ / kBandElements;
    const auto has_bands = [&](const TileProgram& piece) { return piece.suits_bands(bands); };
    if (pieces_.size() > 1 && bands >= 2 * int64_t{threads_} && std::ranges::all_of(pieces_, has_bands)) bands_ = bands;
  }

  void run(const Frame& frame) const override {
    if (background_) fill_background(frame.outputs[0]);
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
  void fill_background(void* output) const {
    const Partition bands = Partition::even(elements_, kBandElements, 64);
    run_tasks(threads_for(elements_, threads_), bands.count(), [&](int64_t band, int) {
      fill_tile({advance(output, bands[band].first * element_bytes_), 0, 1, bands[band].count}, &*background_,
                element_bytes_);
    });
  }

  std::vector<TileProgram> pieces_;
  int threads_;
  int64_t elements_;
  int64_t element_bytes_;
  std::optional<uint64_t> background_;
  int64_t bands_ = 0;
};

}  // namespace

TacticPtr make_loop(Site& site) { return std::make_unique<Loop>(site); }

}  // namespace camshaft::cpu
