// Matrix products and plain convolutions, a block of the result at a time. Each block goes through the epilogue while
// it is in the cache.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_blocks.h"
#include "backends/cpu/kernels/product_traits.h"
#include "base/dtypes.h"

namespace camshaft::cpu {
namespace {

/// The part of a panel in use and the part being fetched share the second-level cache with the rows.
constexpr int64_t kChunkDepth = 768;
/// With fewer, a block spends longer fetching its weights than multiplying by them.
constexpr int64_t kLeastBlockRows = 56;
/// So few rows are one block, so weights that are not constant are read once, and need not be packed beforehand.
constexpr int64_t kMostRowsToPackLate = 24;
/// Chunks begin at whole cache lines of a row.
constexpr int64_t kDepthUnit = 16;

/// Vectors run along the columns of packed weights. Small integers are multiplied as floats, in chunks whose sums are
/// exact.
class PanelTactic final : public Tactic {
 public:
  PanelTactic(Site& site, std::unique_ptr<ProductRows<float>> left, int64_t chunk_depth)
      : kernels_(product_kernels()),
        anchor_(site.anchor()),
        left_(std::move(left)),
        shape_(left_->shape()),
        right_(site, shape_.matrices * divide_up(shape_.rows, kLeastBlockRows), /*least_vectors=*/2,
               anchor_.op() == Op::kMatmul && shape_.rows <= kMostRowsToPackLate),
        layout_(right_.layout()),
        writer_(site, compute_type(anchor_.result().dtype()), anchor_.result().dims()),
        // Reading the weights costs about as much as multiplying four rows by them.
        threads_(threads_for_products(site, shape_.matrices * (shape_.rows + 4), layout_.size())),
        blocks_(shape_, layout_, threads_),
        depth_chunks_(Partition::even(shape_.segment_depth, chunk_depth, kDepthUnit)),
        segment_chunks_(Partition::even(shape_.segments, chunk_depth / shape_.segment_depth)) {
    left_->reserve(site, blocks_.rows.size, threads_);
    sums_ = site.reserve_for<float>(blocks_.rows.size * blocks_.panels.size * kernels_.panel_columns, threads_);
    if (right_.packs_late()) chunk_ = site.reserve_for<float>(depth_chunks_.size * layout_.width(0), threads_);
  }

  void run(const Frame& frame) const override {
    const float* const left = left_->get(frame, 0);
    const float* const panels = right_.get(frame);
    ThreadMemo located(threads_);
    const int64_t column_blocks = blocks_.panels.count();
    run_tasks(threads_, shape_.matrices * blocks_.rows.count() * column_blocks, [&](int64_t task, int thread) {
      const int64_t block = task / column_blocks;
      const int64_t matrix = block / blocks_.rows.count();
      Range rows = blocks_.rows[block % blocks_.rows.count()];
      rows.first += matrix * shape_.rows;
      if (located.changes_to(block, thread)) left_->locate(frame, thread, left, rows);
      run_block(frame, thread, {rows, blocks_.panels[task % column_blocks], panels + right_.offset_of(matrix)});
    });
  }

  std::string description() const override { return "panel " + noun_for(anchor_); }

 private:
  struct Block {
    Range rows;
    Range panels;
    const float* weights;
  };

  int64_t panels_at_once() const {
    const bool reads_full_panels = !right_.packs_late() && layout_.width(0) == kernels_.panel_columns;
    return shape_.rows == 1 && reads_full_panels ? kernels_.row_panels : 1;
  }

  void run_block(const Frame& frame, int thread, const Block& block) const {
    const Range columns = layout_.columns_of(block.panels);
    const float* const* const table = left_->table(frame, thread);
    Lookahead lookahead = lookahead_for(frame, block, table);
    float* const sums = sums_.in<float>(frame, thread);
    PanelProduct product{.a_pitch = block.rows.count,
                         .rows = block.rows.count,
                         .panel_pitch = layout_.offset(1),
                         .c_pitch = kernels_.padded(columns.count),
                         .holds_integers = anchor_.result().dtype() == DType::kInt32,
                         .lookahead = &lookahead};
    const int64_t full_panels_end = std::min(block.panels.end(), layout_.padded_columns() / kernels_.panel_columns);
    for (int64_t panel = block.panels.first; panel < block.panels.end(); panel += product.panels) {
      product.panels = std::clamp<int64_t>(full_panels_end - panel, 1, panels_at_once());
      product.width = layout_.width(panel);
      product.c = sums + (layout_.columns(panel).first - columns.first);
      multiply_panel(product, table, block.weights, panel, chunk_.in<float>(frame, thread));
    }
    writer_.write_block(frame, block.rows, columns, {sums, product.c_pitch});
  }

  void multiply_panel(PanelProduct product, const float* const* table, const float* weights, int64_t panel,
                      float* chunk) const {
    if (!right_.packs_late()) product.b = weights + layout_.offset(panel);
    for (int64_t i = 0; i < segment_chunks_.count(); ++i) {
      for (int64_t j = 0; j < depth_chunks_.count(); ++j) {
        product.a = table + segment_chunks_[i].first * product.a_pitch;
        product.segments = segment_chunks_[i].count;
        product.a_offset = depth_chunks_[j].first;
        product.segment_depth = depth_chunks_[j].count;
        if (right_.packs_late()) {
          right_.pack_part(weights, panel, depth_chunks_[j], chunk);
          product.b = chunk;
        }
        kernels_.multiply(product);
        product.b += product.segments * product.segment_depth * product.width;
        product.accumulates = true;
      }
    }
  }

  Lookahead lookahead_for(const Frame& frame, const Block& block, const float* const* table) const {
    constexpr int64_t kBytes = sizeof(float);
    const Range columns = layout_.columns_of(block.panels);
    Lookahead lookahead;
    if (blocks_.streams_weights && !right_.packs_late() && panels_at_once() == 1) {
      // One chunk ahead of those in use, and then round to the start for the next block of rows.
      const int64_t lead = segment_chunks_.size * depth_chunks_[0].count * layout_.width(0);
      const int64_t first = std::min(layout_.offset(block.panels.first) + lead, layout_.size());
      const int64_t count = kernels_.padded(columns.count) * layout_.depth() - (blocks_.is_one_round ? lead : 0);
      const int64_t before_end = std::min(count, layout_.size() - first);
      lookahead.add(block.weights + first, before_end * kBytes);
      if (blocks_.rows.count() > 1) lookahead.add(block.weights, (count - before_end) * kBytes);
    }
    writer_.look_ahead(frame, block.rows, columns, lookahead);
    if (block.panels.end() == layout_.count() && blocks_.rows.count() > 1 && !blocks_.streams_weights &&
        !blocks_.is_one_round) {
      add_next_rows(table, block.rows.count, lookahead);
    }
    lookahead.spread_over(block.panels.count * segment_chunks_.count() * depth_chunks_.count() *
                          divide_up(block.rows.count, kernels_.tile_rows));
    return lookahead;
  }

  /// Guesses that the next block's rows go on as those in the middle of this block's last segment do.
  void add_next_rows(const float* const* table, int64_t rows, Lookahead& lookahead) const {
    if (rows < 2) return;
    const float* const* const middle = table + (shape_.segments - 1) * rows + rows / 2;
    const int64_t pitch = reinterpret_cast<intptr_t>(middle[0]) - reinterpret_cast<intptr_t>(middle[-1]);
    const int64_t bytes = shape_.segment_depth * int64_t{sizeof(float)};
    if (pitch <= 0 || pitch > 4 * bytes) return;
    lookahead.add(advance(*middle, (rows - rows / 2) * pitch), std::min(bytes, pitch), pitch, rows);
  }

  const ProductKernels& kernels_;
  const Node& anchor_;
  std::unique_ptr<ProductRows<float>> left_;
  const RowShape& shape_;
  PanelOperand right_;
  const PanelLayout& layout_;
  Writer writer_;
  int threads_;
  ProductBlocks blocks_;

  /// A chunk is several whole segments, or part of one.
  Partition depth_chunks_;
  Partition segment_chunks_;
  Scratch chunk_;
  Scratch sums_;
};

/// For so few columns that they would leave most of a vector empty. Vectors run along the depth instead, and the
/// weights are read as they are.
class ThinTactic final : public Tactic {
 public:
  ThinTactic(Site& site, std::unique_ptr<ProductRows<float>> left, int64_t columns)
      : anchor_(site.anchor()),
        left_(std::move(left)),
        shape_(left_->shape()),
        columns_(columns),
        size_(columns * shape_.segments * shape_.segment_depth),
        right_(site, anchor_.operand(1), DType::kFloat32),
        writer_(site, DType::kFloat32, anchor_.result().dims()),
        threads_(threads_for_products(site, shape_.matrices * shape_.rows, 4 * size_)),
        blocks_(Partition::even(shape_.rows, std::min(kMaxBlockRows, divide_up(shape_.rows, threads_)), 4)),
        sums_(site.reserve_for<float>(blocks_.size * columns, threads_)) {
    left_->reserve(site, blocks_.size, threads_);
  }

  void run(const Frame& frame) const override {
    const float* const left = left_->get(frame, 0);
    const auto* const right = right_.get<float>(frame);
    run_tasks(threads_, shape_.matrices * blocks_.count(), [&](int64_t task, int thread) {
      const int64_t matrix = task / blocks_.count();
      Range rows = blocks_[task % blocks_.count()];
      rows.first += matrix * shape_.rows;
      left_->locate(frame, thread, left, rows);
      float* const sums = sums_.in<float>(frame, thread);
      product_kernels().multiply_thin({.a = left_->table(frame, thread),
                                       .a_pitch = rows.count,
                                       .rows = rows.count,
                                       .segments = shape_.segments,
                                       .segment_depth = shape_.segment_depth,
                                       .b = right + matrix * size_,
                                       .width = columns_,
                                       .c = sums,
                                       .c_pitch = columns_});
      writer_.write_block(frame, rows, {0, columns_}, {sums, columns_});
    });
  }

  std::string description() const override { return "thin " + noun_for(anchor_); }

 private:
  const Node& anchor_;
  std::unique_ptr<ProductRows<float>> left_;
  const RowShape& shape_;
  int64_t columns_;
  int64_t size_;
  DenseOperand right_;
  Writer writer_;
  int threads_;
  Partition blocks_;
  Scratch sums_;
};

}  // namespace

TacticPtr try_blocked_product(Site& site) {
  if (site.anchor().op() == Op::kConv && !is_plain_conv(site.anchor(), 1)) return nullptr;
  const int64_t depth_limit = float32_depth(site);
  if (depth_limit < kDepthUnit) return nullptr;
  std::unique_ptr<ProductRows<float>> left = ProductRows<float>::of(site);
  const RowShape& shape = left->shape();
  const int64_t columns = site.shape_of(site.anchor().result()).back();
  const int64_t lanes = product_kernels().lanes;
  if (columns <= kMaxThinColumns && columns < lanes && shape.segment_depth >= 2 * lanes && depth_limit == kAnyDepth) {
    return std::make_unique<ThinTactic>(site, std::move(left), columns);
  }
  return std::make_unique<PanelTactic>(site, std::move(left),
                                       std::min(kChunkDepth, depth_limit / kDepthUnit * kDepthUnit));
}

}  // namespace camshaft::cpu
