#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kTaskElements = 16 << 10;

/// The minimum and the maximum of a whole tensor.
class RangeSearch final : public Tactic {
 public:
  explicit RangeSearch(Site& site)
      : pieces_{site.count_of(site.anchor().operand(0)), kTaskElements},
        reader_(site, site.anchor().operand(0), DType::kFloat32),
        threads_(threads_for(pieces_.total, site.threads())),
        buffer_(site.reserve_for<float>(reader_.is_in_place() ? 0 : kTaskElements, threads_)),
        partials_(site.reserve_for<float>(2 * pieces_.count())) {}

  void run(const Frame& frame) const override {
    float* const minima = partials_.in<float>(frame);
    float* const maxima = minima + pieces_.count();
    run_tasks(threads_, pieces_.count(), [&](int64_t task, int thread) {
      const void* const numbers = reader_.read(frame, pieces_[task], buffer_.in(frame, thread));
      row_kernels().both_extremes(static_cast<const float*>(numbers), pieces_[task].count, minima + task,
                                  maxima + task);
    });
    row_kernels().row_extremes(minima, 1, pieces_.count(), false, static_cast<float*>(frame.outputs[0]));
    row_kernels().row_extremes(maxima, 1, pieces_.count(), true, static_cast<float*>(frame.outputs[1]));
  }

  std::string description() const override { return "minimum and maximum"; }

 private:
  Partition pieces_;
  Reader reader_;
  int threads_;
  Scratch buffer_;
  Scratch partials_;
};

}  // namespace

TacticPtr make_range_search(Site& site) { return std::make_unique<RangeSearch>(site); }

}  // namespace camshaft::cpu
