#include <algorithm>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "ir/composites.h"

namespace camshaft::cpu {
namespace {

/// Sixteen maxima side by side, which the compiler makes vectors of.
float largest_of(std::span<const float> row) {
  constexpr size_t kLanes = 16;
  float largest[kLanes];
  std::ranges::fill(largest, -std::numeric_limits<float>::infinity());
  size_t key = 0;
  for (; key + kLanes <= row.size(); key += kLanes) {
#pragma omp simd
    for (size_t lane = 0; lane < kLanes; ++lane) largest[lane] = std::max(largest[lane], row[key + lane]);
  }
  for (; key < row.size(); ++key) largest[0] = std::max(largest[0], row[key]);
  return std::ranges::max(largest);
}

void find_span(std::span<const float> row, int32_t* span) {
  const float least_open = largest_of(row) - static_cast<float>(kMaskDepth);
  const auto is_open = [&](float bias) { return !(bias < least_open); };
  const auto first = std::ranges::find_if(row, is_open);
  const auto end = std::find_if(row.rbegin(), row.rend(), is_open).base();
  int32_t nonzeros = 0;
  for (auto bias = first; bias < end; ++bias) nonzeros += *bias != 0 ? 1 : 0;
  span[0] = static_cast<int32_t>(first - row.begin());
  span[1] = static_cast<int32_t>(end - row.begin());
  span[2] = nonzeros == 0 ? 1 : 0;
}

class MaskSpans final : public Tactic {
 public:
  explicit MaskSpans(Site& site)
      : keys_(site.shape_of(site.anchor().operand(0)).back()),
        rows_(Partition::even(site.count_of(site.anchor().result()) / 3, 64)),
        bias_(site, site.anchor().operand(0), DType::kFloat32),
        result_(site, DType::kInt32),
        threads_(threads_for(rows_.total * keys_, site.threads())) {}

  void run(const Frame& frame) const override {
    const auto* const bias = bias_.get<float>(frame);
    auto* const spans = result_.target<int32_t>(frame);
    run_tasks(threads_, rows_.count(), [&](int64_t task, int) {
      const Range rows = rows_[task];
      for (int64_t row = rows.first; row < rows.first + rows.count; ++row)
        find_span({bias + row * keys_, static_cast<size_t>(keys_)}, spans + row * 3);
    });
    result_.finish(frame);
  }

  std::string description() const override { return "mask spans"; }

 private:
  int64_t keys_;
  Partition rows_;
  DenseOperand bias_;
  DenseResult result_;
  int threads_;
};

}  // namespace

TacticPtr make_mask_spans(Site& site) { return std::make_unique<MaskSpans>(site); }

}  // namespace camshaft::cpu
