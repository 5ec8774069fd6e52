#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/kernels/sliding_window.h"

namespace camshaft::cpu {
namespace {

/// A convolution with one filter for each channel. A task is a stretch of one output line, which goes through the
/// epilogue while it is in the first-level cache.
class DepthwiseConv final : public Tactic {
 public:
  DepthwiseConv(Site& site, int64_t channels)
      : window_(site),
        channels_(channels),
        stretches_(Partition::even(window_.output.back(), (4 << 10) / channels, kDepthwisePixels)),
        reach_(window_.input_pixel(stretches_.size - 1, window_.size.back() - 1) - window_.input_pixel(0, 0) + 1),
        image_(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous),
        weights_(site),
        writer_(site, DType::kFloat32),
        threads_(threads_for_products(site, site.count_of(site.anchor().result()), window_.taps() + 16)),
        zeros_(channels),
        pixels_(site.reserve_for<const float*>(window_.tap_lines * reach_, threads_)),
        first_taps_(site.reserve_for<int64_t>(window_.tap_lines, threads_)),
        sums_(site.reserve_for<float>(stretches_.size * channels, threads_)) {}

  void run(const Frame& frame) const override {
    const auto* const image = image_.get<float>(frame);
    const float* const panels = weights_.get(frame);
    run_tasks(threads_, window_.output_lines * stretches_.count(), [&](int64_t task, int thread) {
      const int64_t line = task / stretches_.count();
      const Range pixels = stretches_[task % stretches_.count()];
      const Range range{(line * window_.output.back() + pixels.first) * channels_, pixels.count * channels_};
      DepthwiseStretch stretch = locate(frame, thread, image, line, pixels);
      stretch.panels = panels;
      stretch.out = static_cast<float*>(writer_.target(frame, range.first, sums_.in(frame, thread)));
      product_kernels().depthwise(stretch);
      writer_.write(frame, range, stretch.out);
    });
  }

  std::string description() const override { return "depthwise convolution"; }

 private:
  /// Lines of taps that meet only padding are left out.
  DepthwiseStretch locate(const Frame& frame, int thread, const float* image, int64_t line, Range pixels) const {
    const auto** const table = pixels_.in<const float*>(frame, thread);
    auto* const first_taps = first_taps_.in<int64_t>(frame, thread);
    const int64_t width = window_.input.back();
    const int64_t start = window_.input_pixel(pixels.first, 0);
    const int64_t first = std::clamp<int64_t>(-start, 0, reach_);
    const int64_t end = std::clamp(width - start, first, reach_);
    int64_t lines = 0;
    for (int64_t tap_line = 0; tap_line < window_.tap_lines; ++tap_line) {
      const int64_t source = window_.input_line(line, tap_line);
      if (source < 0) continue;
      const float** const entries = table + lines * reach_;
      std::fill(entries, entries + first, zeros_.data());
      for (int64_t i = first; i < end; ++i) entries[i] = image + (source * width + start + i) * image_.pixel_stride();
      std::fill(entries + end, entries + reach_, zeros_.data());
      first_taps[lines++] = tap_line * window_.size.back();
    }
    return {.pixels = table,
            .reach = reach_,
            .first_taps = first_taps,
            .lines = lines,
            .line_taps = window_.size.back(),
            .taps = window_.taps(),
            .stride = window_.strides.back(),
            .dilation = window_.dilations.back(),
            .channels = channels_,
            .count = pixels.count};
  }

  SlidingWindow window_;
  int64_t channels_;
  Partition stretches_;
  /// The input pixels that a stretch's windows span.
  int64_t reach_;
  StridedOperand image_;
  PanelOperand weights_;
  Writer writer_;
  int threads_;
  std::vector<float> zeros_;
  Scratch pixels_;
  Scratch first_taps_;
  Scratch sums_;
};

}  // namespace

TacticPtr try_depthwise_conv(Site& site) {
  const int64_t channels = site.shape_of(site.anchor().result()).back();
  const Ints weights = site.shape_of(site.anchor().operand(1));
  if (channels == 1 || !is_plain_conv(site.anchor(), channels) || weights.back() != 1) return nullptr;
  if (float32_depth(site) < element_count(weights) / channels) return nullptr;
  // The table of pixels has an entry for each one that a stride or dilation passes over.
  constexpr int64_t kMaxGap = 256;
  const Window window = window_of(site.anchor());
  if (std::max(window.strides.back(), window.dilations.back()) > kMaxGap) return nullptr;
  return std::make_unique<DepthwiseConv>(site, channels);
}

}  // namespace camshaft::cpu
