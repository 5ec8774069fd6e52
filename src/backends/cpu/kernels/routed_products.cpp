// A mixture of experts' products. The rows are sorted by expert, so each expert's weights are read once.
#include <algorithm>
#include <numeric>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kBlockRows = 96;
constexpr int64_t kChunkDepth = 768;

/// A task is one panel of one expert. Constant weights are packed once, and others when their expert has rows.
class RoutedProduct final : public Tactic {
 public:
  RoutedProduct(Site& site, const Ints& weights)
      : kernels_(product_kernels()),
        rows_(site.count_of(site.anchor().operand(2))),
        experts_(weights[0]),
        columns_(weights[1]),
        layout_(columns_, weights[2]),
        threads_(threads_for_products(site, rows_ + 4, layout_.size())),
        a_(site, site.anchor().operand(0), DType::kFloat32),
        b_(site, site.anchor().operand(1), DType::kFloat32),
        choices_(site, site.anchor().operand(2), DType::kInt64),
        writer_(site, DType::kFloat32, site.anchor().result().dims()),
        order_(site.reserve_for<int64_t>(rows_)),
        starts_(site.reserve_for<int64_t>(experts_ + 2)),
        sums_(site.reserve_for<float>(kBlockRows * kernels_.panel_columns, threads_)) {
    const Tensor* constant = constant_of(site.anchor().operand(1));
    if (constant == nullptr || constant->dtype() != DType::kFloat32) {
      unpacked_ = site.reserve_for<float>(kernels_.panel_columns * layout_.depth(), threads_);
      panel_ = site.reserve_for<float>(kernels_.panel_columns * layout_.depth(), threads_);
      return;
    }
    const auto pack = [&](void* panels) {
      run_tasks(site.threads(), experts_, [&](int64_t expert, int /*thread*/) {
        const float* const matrix = static_cast<const float*>(constant->data()) + expert * columns_ * layout_.depth();
        layout_.pack_all({matrix, layout_.depth()}, static_cast<float*>(panels) + expert * layout_.size());
      });
    };
    packed_ =
        static_cast<const float*>(site.packed(*constant, "experts", experts_ * layout_.size() * sizeof(float), pack));
  }

  void run(const Frame& frame) const override {
    const auto* const a = a_.get<float>(frame);
    auto* const order = order_.in<int64_t>(frame);
    auto* const starts = starts_.in<int64_t>(frame);
    sort_rows(choices_.get<int64_t>(frame), order, starts);
    run_tasks(threads_, experts_ * layout_.count(), [&](int64_t task, int thread) {
      const int64_t expert = task / layout_.count();
      const Partition blocks = Partition::even(starts[expert + 1] - starts[expert], kBlockRows, kernels_.tile_rows);
      if (blocks.total == 0) return;
      const int64_t panel = task % layout_.count();
      const float* const weights = panel_of(frame, thread, expert, panel);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        const std::span rows(order + starts[expert] + blocks[block].first, blocks[block].count);
        multiply(frame, thread, a, rows, weights, panel);
      }
    });
  }

  std::string description() const override { return "routed matrix product"; }

 private:
  /// Expert e then has order[starts[e]] up to order[starts[e + 1]].
  void sort_rows(const int64_t* choices, int64_t* order, int64_t* starts) const {
    const auto expert_of = [&](int64_t row) { return std::clamp<int64_t>(choices[row], 0, experts_ - 1); };
    std::fill_n(starts, experts_ + 2, 0);
    for (int64_t row = 0; row < rows_; ++row) ++starts[expert_of(row) + 2];
    std::partial_sum(starts, starts + experts_ + 2, starts);
    for (int64_t row = 0; row < rows_; ++row) order[starts[expert_of(row) + 1]++] = row;
  }

  const float* panel_of(const Frame& frame, int thread, int64_t expert, int64_t panel) const {
    if (packed_ != nullptr) return packed_ + expert * layout_.size() + layout_.offset(panel);
    const Range columns = layout_.columns(panel);
    const int64_t depth = layout_.depth();
    const void* const weights = b_.read(frame, {(expert * columns_ + columns.first) * depth, columns.count * depth},
                                        unpacked_.in(frame, thread));
    kernels_.pack_panel({static_cast<const float*>(weights), depth}, columns.count, depth,
                        panel_.in<float>(frame, thread));
    return panel_.in<float>(frame, thread);
  }

  void multiply(const Frame& frame, int thread, const float* a, std::span<const int64_t> rows, const float* weights,
                int64_t panel) const {
    const float* table[kBlockRows];
    std::ranges::transform(rows, table, [&](int64_t row) { return a + row * layout_.depth(); });
    float* const sums = sums_.in<float>(frame, thread);
    const int64_t width = layout_.width(panel);
    for (int64_t k = 0; k < layout_.depth(); k += kChunkDepth) {
      kernels_.multiply({.a = table,
                         .a_offset = k,
                         .rows = std::ssize(rows),
                         .segment_depth = std::min(kChunkDepth, layout_.depth() - k),
                         .b = weights + k * width,
                         .width = width,
                         .c = sums,
                         .c_pitch = width,
                         .accumulates = k > 0});
    }
    for (size_t i = 0; i < rows.size(); ++i)
      writer_.write_block(frame, {rows[i], 1}, layout_.columns(panel), {sums + i * width, width});
  }

  const ProductKernels& kernels_;
  int64_t rows_;
  int64_t experts_;
  int64_t columns_;
  PanelLayout layout_;
  int threads_;
  DenseOperand a_;
  Reader b_;
  DenseOperand choices_;
  Writer writer_;
  Scratch order_;
  Scratch starts_;
  Scratch sums_;
  Scratch unpacked_;
  Scratch panel_;
  const float* packed_ = nullptr;
};

}  // namespace

TacticPtr make_routed_product(Site& site) {
  return std::make_unique<RoutedProduct>(site, site.shape_of(site.anchor().operand(1)));
}

}  // namespace camshaft::cpu
