// Matrix products and plain convolutions of unsigned bytes with constant weights of one byte.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_blocks.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/simd/byte_products.h"
#include "ir/builder.h"
#include "ir/quantization.h"

namespace camshaft::cpu {
namespace {

/// What makes a level of the weights' type signed.
int signed_shift(DType dtype) { return dtype == DType::kUInt8 ? 0x80 : 0; }

/// The weights as signed panels of quads, followed by each column's sum, and each panel's marks of saturation.
class BytePanels {
 public:
  BytePanels(Site& site, const RowShape& shape)
      : shape_(shape),
        columns_(site.shape_of(site.anchor().result()).back()),
        steps_(shape.segments * divide_up(shape.segment_depth, kQuad)),
        layout_(columns_, steps_) {
    const IntegerFactors factors = IntegerFactors::of(site.anchor());
    const Tensor& weights = *constant_of(factors.right);
    const auto fill = [&](void* memory) { pack(weights, memory); };
    const size_t bytes = marks_offset(divide_up(columns_, product_kernels().panel_columns)) + kMarksAtOnce;
    quads_ =
        static_cast<const int32_t*>(site.packed(weights, fmt::format("quads by {}", shape.segment_depth), bytes, fill));

    const Tensor& zero_points = *constant_of(factors.right_zero_point);
    const int shift = signed_shift(weights.dtype());
    const Ints given = to_ints(zero_points);
    if (std::ranges::all_of(given, [&](int64_t zero_point) { return zero_point == shift; })) return;
    const auto spread = [&](void* memory) {
      for (int64_t j = 0; j < layout_.padded_columns(); ++j) {
        static_cast<int32_t*>(memory)[j] = static_cast<int32_t>(given[j % given.size()] - shift);
      }
    };
    zero_points_ = static_cast<const int32_t*>(
        site.packed(zero_points, fmt::format("zero points of {}", columns_), layout_.padded_columns() * kQuad, spread));
  }

  const PanelLayout& layout() const { return layout_; }
  const int32_t* quads() const { return quads_; }
  bool has_zero_points() const { return zero_points_ != nullptr; }

  void select(int64_t panel, BytePanelProduct& product) const {
    const int64_t first = layout_.columns(panel).first;
    product.b = reinterpret_cast<const int8_t*>(quads_ + layout_.offset(panel));
    product.width = layout_.width(panel);
    const uint8_t* const marks = reinterpret_cast<const uint8_t*>(quads_) + marks_offset(panel);
    product.large_weights = {marks, marks[steps_] != 0};
    product.column_sums = quads_ + layout_.size() + first;
    product.b_zero_points = has_zero_points() ? zero_points_ + first : nullptr;
  }

 private:
  /// A panel has a byte for each step, and then one for whether most are marked.
  int64_t marks_offset(int64_t panel) const {
    return (layout_.size() + layout_.padded_columns()) * kQuad + panel * (steps_ + 1);
  }

  void mark_saturation(int64_t panel, void* memory) const {
    const int64_t step_bytes = layout_.width(panel) * kQuad;
    const int8_t* weights = static_cast<const int8_t*>(memory) + layout_.offset(panel) * kQuad;
    uint8_t* const marks = static_cast<uint8_t*>(memory) + marks_offset(panel);
    for (int64_t step = 0; step < steps_; ++step, weights += step_bytes) {
      int largest = 0;
      for (int64_t i = 0; i < step_bytes; i += 2) largest = std::max(largest, std::abs(weights[i] + weights[i + 1]));
      marks[step] = largest > kLargestPairSum;
    }
    marks[steps_] = 2 * std::count(marks, marks + steps_, 1) > steps_;
  }

  void pack(const Tensor& weights, void* memory) const {
    auto* const quads = static_cast<uint32_t*>(memory);
    std::fill_n(quads, layout_.size() + layout_.padded_columns(), 0);
    const int64_t depth = shape_.segment_depth;
    const uint32_t flips = signed_shift(weights.dtype()) * 0x01010101U;
    for (int64_t column = 0; column < columns_; ++column) {
      const int64_t panel = column / product_kernels().panel_columns;
      const int64_t width = layout_.width(panel);
      uint32_t* to = quads + layout_.offset(panel) + (column - layout_.columns(panel).first);
      const auto* from = static_cast<const uint8_t*>(weights.data()) + column * shape_.segments * depth;
      int32_t sum = 0;
      for (int64_t k = 0; k < shape_.segments * depth; ++k) sum += static_cast<int8_t>(from[k] ^ flips);
      quads[layout_.size() + column] = sum;
      for (int64_t segment = 0; segment < shape_.segments; ++segment, from += depth) {
        for (int64_t k = 0; k < depth; k += kQuad, to += width) {
          const int64_t overlap = std::max<int64_t>(k + kQuad - depth, 0);
          uint32_t quad = 0;
          std::memcpy(&quad, from + k - overlap, kQuad);
          *to = (quad ^ flips) & ~0U << (8 * overlap);
        }
      }
    }
    for (int64_t panel = 0; panel * product_kernels().panel_columns < columns_; ++panel) mark_saturation(panel, memory);
  }

  RowShape shape_;
  int64_t columns_;
  int64_t steps_;
  PanelLayout layout_;
  const int32_t* quads_ = nullptr;
  const int32_t* zero_points_ = nullptr;
};

class IntegerTactic final : public Tactic {
 public:
  explicit IntegerTactic(Site& site)
      : kernels_(byte_kernels()),
        anchor_(site.anchor()),
        left_(ProductRows<uint8_t>::of(site)),
        shape_(left_->shape()),
        zero_point_(site, IntegerFactors::of(anchor_).left_zero_point, DType::kUInt8),
        right_(site, shape_),
        layout_(right_.layout()),
        writer_(site, DType::kInt32, anchor_.result().dims()),
        threads_(threads_for_products(site, shape_.rows + 4, layout_.size() + 16 * layout_.padded_columns())),
        blocks_(shape_, layout_, threads_),
        sums_(site.reserve_for<int32_t>(blocks_.rows.size * blocks_.panels.size * product_kernels().panel_columns,
                                        threads_)),
        row_sums_(site.reserve_for<int32_t>(blocks_.rows.size, threads_)),
        marks_(site.reserve_for<uint8_t>(
            kernels_.mark_levels != nullptr ? blocks_.rows.size * layout_.depth() + kMarksAtOnce : 0, threads_)) {
    left_->reserve(site, blocks_.rows.size, threads_);
  }

  void run(const Frame& frame) const override {
    const uint8_t zero_point = *zero_point_.get<uint8_t>(frame);
    const uint8_t* const left = left_->get(frame, zero_point);
    ThreadMemo located(threads_);
    std::array<SaturationMarks, kMaxThreads> large_levels;
    const int64_t column_blocks = blocks_.panels.count();
    run_tasks(threads_, blocks_.rows.count() * column_blocks, [&](int64_t task, int thread) {
      const Range rows = blocks_.rows[task / column_blocks];
      BytePanelProduct product{.a = left_->table(frame, thread),
                               .rows = rows.count,
                               .segments = shape_.segments,
                               .segment_depth = shape_.segment_depth,
                               .zero_point = zero_point,
                               .row_sums = row_sums_.in<int32_t>(frame, thread)};
      if (located.changes_to(task / column_blocks, thread)) {
        left_->locate(frame, thread, left, rows);
        if (right_.has_zero_points()) kernels_.sum_rows(product, row_sums_.in<int32_t>(frame, thread));
        if (kernels_.mark_levels != nullptr)
          large_levels[thread] = kernels_.mark_levels(product, marks_.in<uint8_t>(frame, thread));
      }
      product.large_levels = large_levels[thread];
      run_block(frame, product, rows, blocks_.panels[task % column_blocks], sums_.in<int32_t>(frame, thread));
    });
  }

  std::string description() const override { return fmt::format("8-bit {}, {}", noun_for(anchor_), kernels_.name); }

 private:
  void run_block(const Frame& frame, BytePanelProduct product, Range rows, Range panels, int32_t* sums) const {
    const Range columns = layout_.columns_of(panels);
    Lookahead lookahead;
    if (blocks_.streams_weights) {
      // One panel ahead of the one in use.
      const int64_t first = std::min(layout_.offset(panels.first + 1), layout_.size());
      const int64_t end = std::min(layout_.offset(panels.end() + 1), layout_.size());
      lookahead.add(right_.quads() + first, (end - first) * kQuad);
    }
    writer_.look_ahead(frame, rows, columns, lookahead);
    lookahead.spread_over(panels.count * divide_up(rows.count, kernels_.tile_rows));
    product.lookahead = &lookahead;
    product.c_pitch = product_kernels().padded(columns.count);
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      right_.select(panel, product);
      product.c = sums + (layout_.columns(panel).first - columns.first);
      kernels_.multiply(product);
    }
    writer_.write_block(frame, rows, columns, {sums, product.c_pitch});
  }

  const ByteKernels& kernels_;
  const Node& anchor_;
  std::unique_ptr<ProductRows<uint8_t>> left_;
  const RowShape& shape_;
  DenseOperand zero_point_;
  BytePanels right_;
  const PanelLayout& layout_;
  Writer writer_;
  int threads_;
  ProductBlocks blocks_;
  Scratch sums_;
  Scratch row_sums_;
  Scratch marks_;
};

}  // namespace

bool suits_integer_product(const Node& product) {
  const IntegerFactors factors = IntegerFactors::of(product);
  const Tensor* const weights = constant_of(factors.right);
  if (weights == nullptr || weights->element_count() == 0 || constant_of(factors.right_zero_point) == nullptr)
    return false;
  const int64_t channels = weights->shape().back();
  if (product.op() == Op::kIntegerMatmul) return channels >= kQuad;
  const Window window = window_of(product);
  return is_plain_conv(product, 1) && channels * (window.dilations.back() == 1 ? window.size.back() : 1) >= kQuad;
}

TacticPtr make_integer_product(Site& site) { return std::make_unique<IntegerTactic>(site); }

}  // namespace camshaft::cpu
