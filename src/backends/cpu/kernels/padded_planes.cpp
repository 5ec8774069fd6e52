#include "backends/cpu/kernels/padded_planes.h"

#include <algorithm>

namespace camshaft::cpu {
namespace {

/// A block and its results share the first-level cache.
constexpr int64_t kBlockElements = 6 << 10;
constexpr int64_t kLeastPositions = 1024;
constexpr int64_t kLeastColumns = 256;
constexpr int64_t kMostPhases = 16;
constexpr int64_t kLongestReach = 128;
constexpr int64_t kLeastWidth = 8;

}  // namespace

bool suits_padded_planes(const Window& window, const Dim& width) {
  int64_t phases = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (std::max({window.size[axis], window.dilations[axis], window.strides[axis]}) > kLongestReach) return false;
    phases *= axis < window.rank() - 2 ? window.size[axis] : std::min(window.size[axis], window.strides[axis]);
    if (phases > kMostPhases || (window.size[axis] - 1) * window.dilations[axis] > kLongestReach) return false;
  }
  const int64_t halo = (window.size.back() - 1) * window.dilations.back() / window.strides.back();
  return !provably_le(width + 1, std::max(kLeastWidth, halo));
}

PaddedPlanes::Axis::Axis(const SlidingWindow& window, int axis) {
  if (axis >= 0) {
    input = window.input[axis];
    output = window.output[axis];
    taps = window.size[axis];
    stride = window.strides[axis];
    dilation = window.dilations[axis];
    pad = window.pads_before[axis];
  }
  halo = (taps - 1) * dilation / stride;
  for (int64_t tap = 0; tap < taps; ++tap) {
    if (std::ranges::count(phases, tap * dilation % stride) == 0) phases.push_back(tap * dilation % stride);
  }
}

int64_t PaddedPlanes::Axis::offset_of(int64_t tap, int64_t phase_pitch, int64_t step) const {
  const int64_t phase = std::ranges::find(phases, tap * dilation % stride) - phases.begin();
  return phase * phase_pitch + tap * dilation / stride * step;
}

std::pair<Range, int64_t> PaddedPlanes::Axis::inside(Range results, int64_t phase) const {
  const int64_t start = results.first * stride + phase - pad;
  const auto first_reaching = [&](int64_t pixel) {
    return std::min(divide_up(std::max<int64_t>(pixel - start, 0), stride), results.count + halo);
  };
  const int64_t first = first_reaching(0);
  return {{first, first_reaching(input) - first}, start + first * stride};
}

PaddedPlanes::PaddedPlanes(const SlidingWindow& window, int64_t planes, bool gathers_small)
    : window_(window),
      down_(window, window.rank() - 2),
      across_(window, window.rank() - 1),
      layers_(window.tap_lines / down_.taps),
      slabs_(element_count(window.output) / (down_.output * across_.output)),
      input_plane_size_(element_count(window.input)),
      planes_(planes) {
  const int64_t budget =
      std::max(kBlockElements / (planes * line_phases() * std::ssize(across_.phases)), kLeastPositions);
  // The halo's rows are copied again for the next block, so they should be few among a block's.
  const int64_t least_rows = std::min(2 * down_.halo + 1, down_.output);
  columns_ = Partition::even(across_.output, std::max(budget / (least_rows + down_.halo), kLeastColumns));
  rows_ = Partition::even(down_.output, std::max(budget / pitch() - down_.halo, least_rows));
  if (gathers_small && block_count() == 1) planes_ *= std::max<int64_t>(budget / plane_pitch(), 1);
}

PaddedPlanes::Block PaddedPlanes::block(int64_t number) const {
  const int64_t line = number / columns_.count();
  return {line / rows_.count(), rows_[line % rows_.count()], columns_[number % columns_.count()]};
}

int64_t PaddedPlanes::padding_kind(int64_t number) const {
  const Range rows = block(number).rows;
  const bool is_inside =
      rows.first * down_.stride >= down_.pad && (rows.end() + down_.halo) * down_.stride - down_.pad <= down_.input;
  return is_inside && window_.rank() == 2 ? block_count() + number % columns_.count() : number;
}

Range PaddedPlanes::lines_of(const Block& block, int64_t plane) const {
  return {(plane * slabs_ + block.slab) * down_.output + block.rows.first, block.rows.count};
}

Ints PaddedPlanes::line_offsets(int64_t spacing) const {
  Ints offsets;
  for (int64_t layer = 0; layer < layers_; ++layer) {
    for (int64_t tap = 0; tap < down_.taps; ++tap)
      offsets.push_back(layer * std::ssize(down_.phases) * spacing + down_.offset_of(tap, spacing, pitch()));
  }
  return offsets;
}

Ints PaddedPlanes::offsets_in_line() const {
  Ints offsets;
  for (int64_t tap = 0; tap < across_.taps; ++tap) offsets.push_back(across_.offset_of(tap, phase_pitch(), 1));
  return offsets;
}

int64_t PaddedPlanes::positions(const Block& block, int64_t planes) const {
  return (planes - 1) * plane_pitch() + (block.rows.count - 1) * pitch() + block.columns.count;
}

void PaddedPlanes::copy(const Block& block, const float* image, int64_t count, float* padded) const {
  const int64_t width = across_.input;
  for (int64_t layer = 0; layer < layers_; ++layer) {
    const int64_t slab = window_.input_position(block.slab, layer, window_.rank() - 2);
    for (const int64_t row_phase : down_.phases) {
      const auto [rows, y] = down_.inside(block.rows, row_phase);
      for (const int64_t column_phase : across_.phases) {
        const auto [columns, x] = across_.inside(block.columns, column_phase);
        for (int64_t plane = 0; slab >= 0 && rows.count > 0 && columns.count > 0 && plane < count; ++plane) {
          const TileView source{image + plane * input_plane_size_ + (slab * down_.input + y) * width + x,
                                down_.stride * width, across_.stride};
          float* const target = padded + plane * plane_pitch() + rows.first * pitch() + columns.first;
          copy_({target, pitch(), rows.count, columns.count}, &source);
        }
        padded += phase_pitch();
      }
    }
  }
}

}  // namespace camshaft::cpu
