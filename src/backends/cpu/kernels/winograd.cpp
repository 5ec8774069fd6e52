// 3x3 convolutions by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "ir/builder.h"
#include "passes/exactness.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kPoints = kWinogradPatch * kWinogradPatch;
/// The weights are transformed again for each block of tiles, at about the cost of multiplying this many.
constexpr int64_t kWeightCostInTiles = 5;
/// With fewer, repeating the transform for each costs less than fetching it from other cores.
constexpr int64_t kLeastPanelsToShare = 4;
/// Tiles whose pixels go through the epilogue together.
constexpr int64_t kRunTiles = 4;
/// Keeps the 36 planes, which are written side by side, out of each other's cache sets.
constexpr int64_t kPlaneGap = 16;

int64_t tile_count(const SlidingWindow& window) {
  return window.batch * divide_up(window.output[0], kWinogradTile) * divide_up(window.output[1], kWinogradTile);
}

/// A task multiplies one block of tiles by one panel. A thread transforms a block's pixels when it first meets it,
/// unless many would meet each block. They then share out the transform beforehand.
class WinogradConv final : public Tactic {
 public:
  WinogradConv(Site& site, const SlidingWindow& window)
      : kernels_(product_kernels()),
        window_(window),
        channels_(site.shape_of(site.anchor().operand(0)).back()),
        tiles_across_(divide_up(window.output[1], kWinogradTile)),
        tiles_down_(divide_up(window.output[0], kWinogradTile)),
        image_(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous),
        weights_(site, divide_up(tile_count(window), 5 * kWeightCostInTiles), /*least_vectors=*/2),
        writer_(site, DType::kFloat32, site.anchor().result().dims()),
        threads_(threads_for_products(site, 4 * tile_count(window), weights_.layout().size())),
        shares_inputs_(weights_.layout().count() >= kLeastPanelsToShare && 2 * largest_blocks().count() <= threads_),
        blocks_(choose_blocks()),
        zeros_(channels_),
        input_pitch_(kernels_.padded(channels_)),
        input_plane_(blocks_.size * input_pitch_ + kPlaneGap),
        weight_plane_(channels_ * kernels_.panel_columns + kPlaneGap),
        product_plane_(blocks_.size * kernels_.panel_columns + kPlaneGap),
        inputs_(site.reserve_for<float>(kPoints * input_plane_, input_slots())),
        table_(site.reserve_for<const float*>(blocks_.size, input_slots())),
        transformed_weights_(site.reserve_for<float>(kWinogradPatch * weight_plane_, threads_)),
        products_(site.reserve_for<float>(kPoints * product_plane_, threads_)),
        pixels_(site.reserve_for<float>(kRunTiles * kWinogradTile * kWinogradTile * kernels_.panel_columns, threads_)) {
  }

  void run(const Frame& frame) const override {
    const auto* const image = image_.get<float>(frame);
    const float* const panels = weights_.get(frame);
    const int64_t panel_count = weights_.layout().count();
    if (shares_inputs_) {
      run_tasks(threads_, blocks_.total, [&](int64_t tile, int) {
        transform_inputs(frame, static_cast<int>(tile / blocks_.size), image, {tile, 1});
      });
    }
    ThreadMemo transformed(threads_);
    run_tasks(threads_, blocks_.count() * panel_count, [&](int64_t task, int thread) {
      const int64_t block = task / panel_count;
      const int slot = shares_inputs_ ? static_cast<int>(block) : thread;
      const bool is_new = transformed.changes_to(block, thread);
      if (is_new && !shares_inputs_) transform_inputs(frame, slot, image, blocks_[block]);
      Lookahead lookahead;
      if (is_new && shares_inputs_) {
        lookahead.add(inputs_.in<float>(frame, slot) + input_plane_,
                      (kPoints - 1) * input_plane_ * int64_t{sizeof(float)});
      }
      if (blocks_.count() * panel_count > threads_) add_next_task(image, panels, block, task % panel_count, lookahead);
      lookahead.spread_over((kPoints - 1) * divide_up(blocks_[block].count, kernels_.tile_rows));
      multiply(frame, thread, panels, task % panel_count, table_.in<const float*>(frame, slot), blocks_[block].count,
               lookahead);
      write_tiles(frame, thread, task % panel_count, blocks_[block]);
    });
  }

  std::string description() const override { return "Winograd convolution"; }

 private:
  /// A tile's image, and the output pixel at its first corner.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * kWinogradTile, tile % tiles_across_ * kWinogradTile};
  }

  Partition largest_blocks() const {
    return Partition::even(tile_count(window_), std::clamp<int64_t>((48 << 10) / channels_, 48, 96),
                           kernels_.tile_rows);
  }

  /// The transformed pixels are kept for each block if they are shared, and otherwise for each thread.
  int input_slots() const { return shares_inputs_ ? static_cast<int>(blocks_.count()) : threads_; }

  Partition choose_blocks() const {
    const int64_t tiles = tile_count(window_);
    Partition blocks = largest_blocks();
    if (const int64_t panels = weights_.layout().count(); shares_inputs_ && blocks.count() * panels <= threads_)
      return {tiles, divide_up(tiles, threads_ / panels)};
    while (!shares_evenly(blocks.count() * weights_.layout().count(), threads_) &&
           blocks.size > 3 * kernels_.tile_rows) {
      blocks = Partition::even(tiles, blocks.size - kernels_.tile_rows, kernels_.tile_rows);
    }
    return blocks;
  }

  /// Of some tiles of one block.
  void transform_inputs(const Frame& frame, int slot, const float* image, Range tiles) const {
    const int64_t height = window_.input[0];
    const int64_t width = window_.input[1];
    for (int64_t i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      const float* patch[kPoints];
      for (int64_t point = 0; point < kPoints; ++point) {
        const int64_t y = corner.y + point / kWinogradPatch - window_.pads_before[0];
        const int64_t x = corner.x + point % kWinogradPatch - window_.pads_before[1];
        const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
        patch[point] =
            is_inside ? image + ((corner.image * height + y) * width + x) * image_.pixel_stride() : zeros_.data();
      }
      const int64_t position = tiles.first % blocks_.size + i;
      float* const row = inputs_.in<float>(frame, slot) + position * input_pitch_;
      kernels_.winograd_input(patch, channels_, row, input_plane_);
      table_.in<const float*>(frame, slot)[position] = row;
    }
  }

  /// The next panel, and after the last one, the pixels that the next block is the first to read.
  void add_next_task(const float* image, const float* panels, int64_t block, int64_t panel,
                     Lookahead& lookahead) const {
    constexpr int64_t kBytes = sizeof(float);
    const PanelLayout& layout = weights_.layout();
    const int64_t next = (panel + 1) % layout.count();
    if (next != panel) lookahead.add(panels + layout.offset(next), layout.width(next) * layout.depth() * kBytes);
    if (next == 0 && !shares_inputs_ && block + 1 < blocks_.count()) {
      const int64_t pixel_bytes = image_.pixel_stride() * kBytes;
      for (int64_t tile = blocks_[block + 1].first, run = 0; tile < blocks_[block + 1].end(); tile += run) {
        const Corner corner = corner_of(tile);
        run = std::min(blocks_[block + 1].end() - tile, tiles_across_ - corner.x / kWinogradTile);
        const int64_t line =
            corner.image * window_.input[0] + corner.y + kWinogradPatch - kWinogradTile - window_.pads_before[0];
        lookahead.add(advance(image, (line * window_.input[1] + corner.x) * pixel_bytes),
                      run * kWinogradTile * pixel_bytes, window_.input[1] * pixel_bytes, kWinogradTile);
      }
    }
  }

  void multiply(const Frame& frame, int thread, const float* panels, int64_t panel, const float* const* table,
                int64_t tiles, Lookahead& lookahead) const {
    const PanelLayout& layout = weights_.layout();
    const int64_t width = layout.width(panel);

    float* const transformed = transformed_weights_.in<float>(frame, thread);
    PanelProduct product{.a = table,
                         .rows = tiles,
                         .segment_depth = channels_,
                         .width = width,
                         .c_pitch = width,
                         .lookahead = &lookahead};
    for (int point = 0; point < kPoints; ++point) {
      if (point % kWinogradPatch == 0) {
        kernels_.winograd_weights(panels + layout.offset(panel), channels_ * width, point / int{kWinogradPatch},
                                  transformed, weight_plane_);
      }
      product.a_offset = point * input_plane_;
      product.b = transformed + point % kWinogradPatch * weight_plane_;
      product.c = products_.in<float>(frame, thread) + point * product_plane_;

      kernels_.multiply(product);
    }
  }

  void write_tiles(const Frame& frame, int thread, int64_t panel, Range tiles) const {
    const int64_t width = weights_.layout().width(panel);
    const int64_t line_pitch = kRunTiles * kWinogradTile * width;
    const float* const products = products_.in<float>(frame, thread);
    float* const pixels = pixels_.in<float>(frame, thread);
    for (int64_t i = 0; i < tiles.count;) {
      const Corner corner = corner_of(tiles.first + i);
      const int64_t run = std::min({kRunTiles, tiles.count - i, tiles_across_ - corner.x / kWinogradTile});
      for (int64_t j = 0; j < run; ++j, ++i) {
        kernels_.winograd_output(products + i * width, product_plane_, width, pixels + j * kWinogradTile * width,
                                 line_pitch);
      }
      const int64_t count = std::min(run * kWinogradTile, window_.output[1] - corner.x);
      for (int64_t y = corner.y; y < std::min(corner.y + kWinogradTile, window_.output[0]); ++y) {
        const Range rows{(corner.image * window_.output[0] + y) * window_.output[1] + corner.x, count};
        writer_.write_block(frame, rows, weights_.layout().columns(panel),
                            {pixels + (y - corner.y) * line_pitch, width});
      }
    }
  }

  const ProductKernels& kernels_;
  SlidingWindow window_;
  int64_t channels_;
  int64_t tiles_across_;
  int64_t tiles_down_;
  StridedOperand image_;
  PanelOperand weights_;
  Writer writer_;
  int threads_;
  bool shares_inputs_;

  Partition blocks_;
  std::vector<float> zeros_;
  int64_t input_pitch_;
  int64_t input_plane_;
  int64_t weight_plane_;
  int64_t product_plane_;
  Scratch inputs_;
  Scratch table_;
  Scratch transformed_weights_;
  Scratch products_;
  Scratch pixels_;
};

/// Whether the filters count or average, as trained ones do not. Direct sums then give whole numbers, zeros and signs
/// exactly, and the transforms' thirds would not.
bool needs_direct_sums(DType dtype, const Ints& shape, const void* weights) {
  const int64_t count = element_count(shape);
  const int64_t depth = count / shape.front();
  for (int64_t first = 0; first < count; first += depth) {
    if (have_few_bits({dtype, advance(weights, first * static_cast<int64_t>(size_of(dtype))), depth})) return true;
  }
  return one_signed_mean({dtype, weights, count}) > 0;
}

/// For weights that are known only at run time.
class WinogradOrDirectConv final : public Tactic {
 public:
  WinogradOrDirectConv(Site& site, const SlidingWindow& window)
      : slot_(site.slot_of(site.anchor().operand(1)).value()),
        dtype_(site.anchor().operand(1).dtype()),
        shape_(site.shape_of(site.anchor().operand(1))),
        winograd_(site, window),
        direct_(try_blocked_product(site)) {}

  void run(const Frame& frame) const override {
    needs_direct_sums(dtype_, shape_, frame.inputs[slot_]) ? direct_->run(frame) : winograd_.run(frame);
  }

  std::string description() const override { return winograd_.description(); }

 private:
  int slot_;
  DType dtype_;
  Ints shape_;
  WinogradConv winograd_;
  TacticPtr direct_;
};

}  // namespace

TacticPtr try_winograd_conv(Site& site) {
  const Node& node = site.anchor();
  if (float32_depth(site) != kAnyDepth || !is_plain_conv(node, 1)) return nullptr;
  const SlidingWindow window(site);
  if (window.size != Ints{3, 3} || window.strides != Ints{1, 1} || window.dilations != Ints{1, 1}) return nullptr;

  // With few channels the transforms cost more than they save, and with few pixels the weights' transform does.
  const Ints weights = site.shape_of(node.operand(1));
  const int64_t pixels = window.output_lines * window.output[1];
  if (std::min(weights.front(), weights.back()) < 24) return nullptr;
  if ((tile_count(window) + kWeightCostInTiles) * kPoints * 3 / 2 > pixels * window.taps()) return nullptr;

  if (meets_threshold(node.result())) return nullptr;
  const Tensor* const constant = constant_of(node.operand(1));
  if (constant == nullptr) return std::make_unique<WinogradOrDirectConv>(site, window);
  // The answer is kept as a packed form is, so that a new shape does not bring the weights' pages back.
  const auto examine = [&](void* answer) {
    *static_cast<bool*>(answer) = needs_direct_sums(constant->dtype(), weights, constant->data());
  };
  if (*static_cast<const bool*>(site.packed(*constant, "needs direct sums", sizeof(bool), examine))) return nullptr;
  return std::make_unique<WinogradConv>(site, window);
}

}  // namespace camshaft::cpu
