// Products of floats with constant weights that are quantized in blocks, and that stay packed.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/simd/packed_products.h"
#include "base/files.h"
#include "ir/builder.h"
#include "ir/quantization.h"

namespace camshaft::cpu {
namespace {

/// Beyond this many rows, unpacking the weights once into the cache costs less than unpacking them for each few rows.
constexpr int64_t kMostDirectRows = 12;
/// The floats of this much of a panel's depth stay in the second-level cache beside the rows.
constexpr int64_t kChunkDepth = 512;
constexpr int64_t kMostBlockRows = 512;

/// Each code of a byte, less the middle of its range, in two's complement.
uint8_t sign_flips(const Tensor& codes, int64_t bits) {
  return codes.dtype() != DType::kUInt8 ? 0 : bits == 8 ? 0x80 : bits == 4 ? 0x88 : 0xaa;
}

class PackedPanels {
 public:
  PackedPanels(Site& site, const QuantizedBlocks& blocks)
      : codes_(*constant_of(blocks.codes)),
        scales_(*constant_of(blocks.scales)),
        form_{.bits = blocks.bits, .blocks = codes_.shape()[1], .words = divide_up(codes_.shape()[2], 4)},
        layout_(codes_.shape()[0], 1),
        depth_(site.shape_of(site.anchor().operand(0))[1]) {
    const Tensor* const zero_points = blocks.zero_points ? constant_of(blocks.zero_points) : nullptr;
    form_.has_zero_points = zero_points != nullptr;
    form_.is_float8 = codes_.dtype() == kFloat8;
    // Weights that are tied may come with other scales.
    const std::string name = fmt::format("blocks of {} bits by {} and {}", blocks.bits, scales_.data(),
                                         zero_points != nullptr ? zero_points->data() : nullptr);
    form_.records = site.packed(codes_, name, layout_.padded_columns() * column_bytes(),
                                [&](void* memory) { pack(zero_points, memory); });
  }

  const PanelLayout& layout() const { return layout_; }
  const PackedPanel& form() const { return form_; }
  /// The numbers in a block, without the padding of its last word.
  int64_t block_size() const { return codes_.shape()[2] * 8 / form_.bits; }

  PackedPanel panel(int64_t number) const {
    PackedPanel panel = form_;
    panel.records = advance(form_.records, layout_.columns(number).first * column_bytes());
    panel.width = layout_.width(number);
    return panel;
  }

 private:
  int64_t column_bytes() const {
    PackedPanel column = form_;
    column.width = 1;
    return column.blocks * column.record_bytes();
  }

  void pack(const Tensor* zero_points, void* memory) const {
    std::memset(memory, 0, layout_.padded_columns() * column_bytes());
    const Tensor scales = as_float32(scales_);
    const int64_t block_bytes = codes_.shape()[2];
    const uint32_t flips = sign_flips(codes_, form_.bits) * 0x01010101U;
    for (int64_t number = 0; number < layout_.count(); ++number) {
      const PackedPanel shape = panel(number);
      const Range columns = layout_.columns(number);
      for (int64_t block = 0; block < shape.blocks; ++block) {
        auto* const words =
            static_cast<uint32_t*>(advance(memory, columns.first * column_bytes() + block * shape.record_bytes()));
        auto* const block_scales = reinterpret_cast<float*>(words + shape.words * shape.width);
        auto* const block_zeros = reinterpret_cast<int8_t*>(block_scales + shape.width);
        for (int64_t j = 0; j < columns.count; ++j) {
          const int64_t entry = (columns.first + j) * shape.blocks + block;
          const auto* const from = static_cast<const uint8_t*>(codes_.data()) + entry * block_bytes;
          for (int64_t byte = 0; byte < block_bytes; byte += 4) {
            uint32_t word = 0;
            if (byte + 4 <= block_bytes) {
              std::memcpy(&word, from + byte, 4);
            } else {
              std::memcpy(&word, from + byte, block_bytes - byte);
            }
            words[byte / 4 * shape.width + j] = word ^ flips;
          }
          block_scales[j] = scales.elements<float>()[entry];
          if (zero_points == nullptr) continue;
          const auto* const zeros = static_cast<const uint8_t*>(zero_points->data());
          block_zeros[j] = signed_code(zeros + (columns.first + j) * zero_points->shape()[1], block);
          // The kernel takes the zero point from a block's sum, which would leave a pruned block's rounding error.
          if (holds_only(block_zeros[j], from, block)) block_scales[j] *= 0;
        }
      }
    }
    release_mapped_pages({static_cast<const char*>(scales_.data()), scales_.size_bytes()});
  }

  int8_t signed_code(const uint8_t* codes, int64_t position) const {
    const int64_t bits = form_.bits;
    const uint8_t byte = codes[position * bits / 8] ^ sign_flips(codes_, bits);
    const auto leading = static_cast<int8_t>(byte << (8 - bits - position * bits % 8));
    return static_cast<int8_t>(leading >> (8 - bits));
  }

  bool holds_only(int8_t code, const uint8_t* codes, int64_t block) const {
    for (int64_t i = 0; i < std::min(block_size(), depth_ - block * block_size()); ++i) {
      if (signed_code(codes, i) != code) return false;
    }
    return true;
  }

  const Tensor& codes_;
  const Tensor& scales_;
  PackedPanel form_;
  PanelLayout layout_;
  int64_t depth_;
};

class PackedTactic final : public Tactic {
 public:
  explicit PackedTactic(Site& site)
      : left_(site, site.anchor().operand(0), DType::kFloat32),
        right_(site, QuantizedBlocks::of(site.anchor())),
        layout_(right_.layout()),
        rows_(site.shape_of(site.anchor().operand(0))[0]),
        depth_(site.shape_of(site.anchor().operand(0))[1]),
        pitch_(right_.form().blocks * right_.form().block_depth()),
        is_direct_(rows_ <= kMostDirectRows),
        is_padded_(pitch_ != depth_ || right_.form().block_depth() != right_.block_size()),
        writer_(site, DType::kFloat32, site.anchor().result().dims()),
        threads_(threads_for_products(site, rows_ + 2, pitch_ * layout_.padded_columns())),
        row_blocks_(Partition::even(rows_, kMostBlockRows, product_kernels().tile_rows)),
        chunks_(Partition::even(pitch_ / right_.form().codes_per_word(), kChunkDepth / right_.form().codes_per_word())),
        padded_(site.reserve_for<float>(is_padded_ ? rows_ * pitch_ : 0)),
        block_sums_(site.reserve_for<float>(is_direct_ ? rows_ * right_.form().blocks : 0)),
        table_(site.reserve_for<const float*>(is_direct_ ? 0 : rows_)),
        unpacked_(site.reserve_for<float>(is_direct_ ? 0 : kChunkDepth * product_kernels().panel_columns, threads_)),
        sums_(site.reserve_for<float>(row_blocks_.size * product_kernels().panel_columns, threads_)) {}

  void run(const Frame& frame) const override {
    const float* const a = padded_rows(frame);
    if (!is_direct_) {
      for (int64_t row = 0; row < rows_; ++row) table_.in<const float*>(frame)[row] = a + row * pitch_;
    } else if (right_.form().has_zero_points) {
      sum_blocks(a, block_sums_.in<float>(frame));
    }
    run_tasks(threads_, row_blocks_.count() * layout_.count(), [&](int64_t task, int thread) {
      const Range rows = row_blocks_[task / layout_.count()];
      const PackedPanel panel = right_.panel(task % layout_.count());
      float* const sums = sums_.in<float>(frame, thread);
      if (is_direct_) {
        packed_kernels().multiply(panel, {a, block_sums_.in<float>(frame), rows_, sums, panel.width});
      } else {
        multiply_unpacked(frame, thread, panel, rows);
      }
      writer_.write_block(frame, rows, layout_.columns(task % layout_.count()), {sums, panel.width});
    });
  }

  std::string description() const override {
    return fmt::format("matrix product with {}-bit weights", right_.form().bits);
  }

 private:
  const float* padded_rows(const Frame& frame) const {
    const auto* const a = left_.get<float>(frame);
    if (!is_padded_) return a;
    auto* const padded = padded_.in<float>(frame);
    std::fill_n(padded, rows_ * pitch_, 0.0F);
    const Partition blocks{depth_, right_.block_size()};
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t i = 0; i < blocks.count(); ++i) {
        std::copy_n(a + row * depth_ + blocks[i].first, blocks[i].count,
                    padded + row * pitch_ + i * right_.form().block_depth());
      }
    }
    return padded;
  }

  void sum_blocks(const float* a, float* sums) const {
    const int64_t size = right_.form().block_depth();
    for (int64_t i = 0; i < rows_ * right_.form().blocks; ++i) sums[i] = std::reduce(a + i * size, a + (i + 1) * size);
  }

  void multiply_unpacked(const Frame& frame, int thread, const PackedPanel& panel, Range rows) const {
    auto* const floats = unpacked_.in<float>(frame, thread);
    for (int64_t i = 0; i < chunks_.count(); ++i) {
      packed_kernels().unpack(panel, chunks_[i].first, chunks_[i].count, floats);
      product_kernels().multiply({.a = table_.in<const float*>(frame) + rows.first,
                                  .a_offset = chunks_[i].first * panel.codes_per_word(),
                                  .rows = rows.count,
                                  .segment_depth = chunks_[i].count * panel.codes_per_word(),
                                  .b = floats,
                                  .width = panel.width,
                                  .c = sums_.in<float>(frame, thread),
                                  .c_pitch = panel.width,
                                  .accumulates = i > 0});
    }
  }

  DenseOperand left_;
  PackedPanels right_;
  const PanelLayout& layout_;
  int64_t rows_;
  int64_t depth_;
  /// The depth with its padding.
  int64_t pitch_;
  bool is_direct_;
  bool is_padded_;
  Writer writer_;
  int threads_;
  Partition row_blocks_;
  /// Of a column's words.
  Partition chunks_;
  Scratch padded_;
  Scratch block_sums_;
  Scratch table_;
  Scratch unpacked_;
  Scratch sums_;
};

}  // namespace

bool suits_packed_product(const Node& product) {
  const Values weights = QuantizedBlocks::of(product).operands();
  return std::ranges::all_of(weights, [](Value x) { return constant_of(x) != nullptr && x.element_count() != 0; });
}

TacticPtr make_packed_product(Site& site) { return std::make_unique<PackedTactic>(site); }

}  // namespace camshaft::cpu
