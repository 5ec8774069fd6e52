// Applies a generated function to A while it waits in shared memory, which saves the pass that would normalize or scale
// it:
//
//  - fetch_a(entry, channel) returns a struct of what 16 bytes of consecutive channels of one entry need from memory;
//  - transform_a(values, fetched) maps those channels of one row, as a Pack of floats, to the ones to be multiplied.
//
// A convolution's padding is not transformed: it stays zero.
#pragma once

#include "hopper_tiling.cuh"
#include "split_floats.cuh"

namespace camshaft::cuda::hopper {

/// A thread that keeps to one pack of channels, in every kRowStep-th row of a stage.
template <class T>
class Transformer {
 public:
  INLINE Transformer(const ProductParameters& parameters, uint32_t thread)
      : p(parameters), steps_(step_range<T>(parameters)), pack_(thread % kRowPacks), first_row_(thread / kRowPacks) {}

  template <class Fetch, class Transform>
  INLINE void run(const Fetch& fetch, const Transform& transform) {
    for (uint32_t item = cluster_index<T>(); item < p.items; item += cluster_count<T>()) {
      const Tile tile = tile_of<T>(p, item);
      Step step = step_at<T>(p, steps_.first);
      auto next = fetch(tile.segment, channel_inside(step));
      uint32_t rows = 0;
#pragma unroll 1
      for (uint32_t index = 0; index < steps_.count; ++index, ring_.advance(p.stages)) {
        if (index == 0 || step.channel == 0) rows = rows_inside(tile, step);
        const bool has_channel = channel(step) < p.depth;
        const auto fetched = next;
        advance<T>(p, step);
        next = fetch(tile.segment, channel_inside(step));
        transform_stage(has_channel ? rows : 0, [&](const auto& values) { return transform(values, fetched); });
      }
    }
  }

 private:
  using Element = typename T::Element;
  static constexpr int kPack = 16 / sizeof(Element);
  static constexpr int kRows = T::kABytes / T::kRowBytes;
  static constexpr int kRowPacks = T::kTileDepth / kPack;
  static constexpr int kRowStep = T::kTransformerWarps * kWarpSize / kRowPacks;
  static constexpr int kThreadRows = (kRows + kRowStep - 1) / kRowStep;
  static constexpr int kBatchRows = 4;  ///< Rows whose loads are in flight together.

  INLINE uint32_t channel(const Step& step) const { return step.channel + pack_ * kPack; }
  INLINE uint32_t channel_inside(const Step& step) const { return channel(step) < p.depth ? channel(step) : 0; }

  /// One bit for each of the thread's rows, set unless the row is padding.
  INLINE uint32_t rows_inside(const Tile& tile, const Step& step) const {
    const uint32_t all = (1u << (kRows - first_row_ + kRowStep - 1) / kRowStep) - 1;
    if (!p.is_convolution) return all;
    const uint32_t left = step.tap_x * p.width.dilation - p.width.pad_before;
    const uint32_t top = step.tap_y * p.height.dilation - p.height.pad_before;
    uint32_t rows = 0;
#pragma unroll
    for (int index = 0; index < kThreadRows; ++index) {
      const uint32_t position = tile.row_tile * T::kTileRows + first_row_ + index * kRowStep;
      const uint32_t x = position % p.segment.line_positions * p.width.stride + left;
      const uint32_t y = position / p.segment.line_positions * p.height.stride + top;
      rows |= uint32_t(x < p.width.input && y < p.height.input) << index;
    }
    return rows & all;
  }

  INLINE Element* pack_in_stage(int index) const {
    const uint32_t offset = (first_row_ + index * kRowStep) * T::kRowBytes + pack_ * 16;
    const uint32_t stage = p.a_offset_bytes + ring_.stage * T::kAStageBytes;
    return reinterpret_cast<Element*>(shared_memory + stage + swizzled<T>(offset));
  }

  template <class Function>
  INLINE void transform_stage(uint32_t rows, const Function& function) const {
    barriers().full[ring_.stage].wait(ring_.parity);
#pragma unroll
    for (int first = 0; first < kThreadRows; first += kBatchRows) {
      Pack<Element, kPack> packs[kBatchRows];
#pragma unroll
      for (int index = first; index < first + kBatchRows && index < kThreadRows; ++index) {
        packs[index - first] = {};
        if ((index + 1) * kRowStep <= kRows || (rows >> index & 1))
          packs[index - first] = load<kPack>(pack_in_stage(index));
      }
#pragma unroll
      for (int index = first; index < first + kBatchRows && index < kThreadRows; ++index) {
        auto result = bit_cast<uint4>(narrow<Element>(function(widen(packs[index - first]))));
        if constexpr (kSame<Element, float>)
          result = {high_part(result.x), high_part(result.y), high_part(result.z), high_part(result.w)};
        store_shared_if(rows >> index & 1, shared_address(pack_in_stage(index)), result);
      }
    }
    fence_async_proxy();
    __syncwarp();
    if (lane_index() == 0) barriers().transformed[ring_.stage].arrive();
  }

  const ProductParameters& p;
  const StepRange steps_;
  const uint32_t pack_;
  const uint32_t first_row_;
  RingCursor ring_;
};

}  // namespace camshaft::cuda::hopper
