// Blocks of channels-first images, laid out so that each tap of a window lies at a fixed distance from its result.
//
// A block is copied with its padding, and split by each stride into phases. All its planes then have one pitch, and so
// do the results, whose rows follow each other as one long run of positions. Those between two rows mean nothing.
#pragma once

#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Whether a window over a result whose last extent is `width` leaves few phases, and few positions without meaning.
bool suits_padded_planes(const Window& window, const Dim& width);

class PaddedPlanes {
 public:
  /// Some rows and columns of one slab of a result's plane. The slabs are its axes before the last two.
  struct Block {
    int64_t slab;
    Range rows;
    Range columns;
  };

  /// Room for `planes` at a time, or for several times as many if `gathers_small` and a block is a whole plane.
  PaddedPlanes(const SlidingWindow& window, int64_t planes, bool gathers_small);

  int64_t planes() const { return planes_; }
  int64_t block_count() const { return slabs_ * rows_.count() * columns_.count(); }
  Block block(int64_t number) const;
  /// Equal for blocks whose padding lies in the same places.
  int64_t padding_kind(int64_t number) const;
  /// The block's rows among those of all the result's planes.
  Range lines_of(const Block& block, int64_t plane) const;

  /// In floats: between two rows, two planes, and two phases of a row, and in all.
  int64_t pitch() const { return columns_.size + across_.halo; }
  int64_t plane_pitch() const { return (rows_.size + down_.halo) * pitch(); }
  int64_t phase_pitch() const { return planes_ * plane_pitch(); }
  int64_t size() const { return line_phases() * std::ssize(across_.phases) * phase_pitch(); }
  /// The phases of the axes before the last.
  int64_t line_phases() const { return layers_ * std::ssize(down_.phases); }

  /// A tap lies at its line's offset plus its own within the line. The first is for line phases `spacing` apart.
  Ints line_offsets(int64_t spacing) const;
  Ints offsets_in_line() const;
  /// From the first result of the block's first plane to the last of its last.
  int64_t positions(const Block& block, int64_t planes) const;
  /// How many more the lines of taps begin at.
  int64_t halo_positions() const { return down_.halo * pitch(); }

  /// Copies what the block reads of `count` consecutive planes. The padding is left as it is.
  void copy(const Block& block, const float* image, int64_t count, float* padded) const;
  int64_t input_plane_size() const { return input_plane_size_; }

 private:
  struct Axis {
    Axis(const SlidingWindow& window, int axis);
    int64_t offset_of(int64_t tap, int64_t phase_pitch, int64_t step) const;
    /// Of a block's positions in one phase, those that are not padding, and the pixel at the first of them.
    std::pair<Range, int64_t> inside(Range results, int64_t phase) const;

    int64_t input = 1;
    int64_t output = 1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;
    /// The taps' distances from the window's start, modulo the stride.
    Ints phases;
    /// How many more positions a phase has than there are results.
    int64_t halo = 0;
  };

  SlidingWindow window_;
  Axis down_;
  Axis across_;
  /// The taps along the slabs' axes.
  int64_t layers_;
  int64_t slabs_;
  int64_t input_plane_size_;
  int64_t planes_;
  Partition columns_;
  Partition rows_;
  MapFunction copy_ = copy_function(sizeof(float));
};

}  // namespace camshaft::cpu
