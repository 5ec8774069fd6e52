#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/operands.h"
#include "base/dtypes.h"

namespace camshaft::cpu {
namespace {

/// With fewer, a pixel is too short a row for vectors.
constexpr int64_t kFewChannels = 16;

/// Merges the window's lines into one, and then its taps, over a stretch of pixels that stays in the cache.
class Pool final : public Tactic {
 public:
  explicit Pool(Site& site)
      : window_(site),
        dtype_(compute_type(site.anchor().result().dtype())),
        element_bytes_(static_cast<int64_t>(size_of(dtype_))),
        channels_(site.shape_of(site.anchor().result()).back()),
        stride_(window_.strides.back()),
        skips_afterwards_(stride_ > 1 && stride_ <= window_.size.back() && channels_ < kFewChannels),
        stretches_(Partition::even(window_.output.back(), 4096 / std::max<int64_t>(channels_, 1) / stride_)),
        operand_(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous, dtype_),
        writer_(site, dtype_),
        combine_(combining_function(combiner_of(site.anchor()), dtype_)),
        copy_(copy_function(element_bytes_)),
        identity_(identity_bits(combiner_of(site.anchor()), dtype_)),
        threads_(threads_for(site.count_of(site.anchor().result()) * window_.taps(), site.threads())),
        merged_(site.reserve(std::min(reach_of({0, stretches_.size}).count, window_.input.back()) * channels_, dtype_,
                             threads_)),
        unskipped_(site.reserve(skips_afterwards_ ? stretches_.size * stride_ * channels_ : 0, dtype_, threads_)),
        buffer_(site.reserve(stretches_.size * channels_, dtype_, threads_)) {}

  void run(const Frame& frame) const override {
    const void* const in = operand_.get<void>(frame);
    run_tasks(threads_, window_.output_lines * stretches_.count(), [&](int64_t task, int thread) {
      const int64_t line = task / stretches_.count();
      const Range pixels = stretches_[task % stretches_.count()];
      const Range range{(line * window_.output.back() + pixels.first) * channels_, pixels.count * channels_};
      void* const totals = writer_.target(frame, range.first, buffer_.in(frame, thread));
      const Range reach = reach_of(pixels);
      const Line merged = merge_lines(in, line, reach, merged_.in(frame, thread));
      if (skips_afterwards_) {
        void* const all = unskipped_.in(frame, thread);
        merge_taps(merged, reach.first, 1, {all, channels_, (pixels.count - 1) * stride_ + 1, channels_});
        const TileView wanted = channels_ == 1 ? TileView{all, 0, stride_} : TileView{all, stride_ * channels_};
        copy_(channels_ == 1 ? TileTarget{totals, 0, 1, pixels.count}
                             : TileTarget{totals, channels_, pixels.count, channels_},
              &wanted);
      } else {
        merge_taps(merged, reach.first, stride_, {totals, channels_, pixels.count, channels_});
      }
      writer_.write(frame, range, totals);
    });
  }

  std::string description() const override { return "pool"; }

 private:
  /// Some pixels of an input line, of which `view` begins with the first.
  struct Line {
    Range pixels;
    TileView view;
  };

  /// The input pixels, padding included, that these output pixels' windows span.
  Range reach_of(Range pixels) const {
    const int64_t first = window_.input_pixel(pixels.first, 0);
    return {first, window_.input_pixel(pixels.end() - 1, window_.size.back() - 1) + 1 - first};
  }

  Line merge_lines(const void* image, int64_t line, Range reach, void* buffer) const {
    const int64_t first = std::max<int64_t>(reach.first, 0);
    const int64_t count = std::min(reach.end(), window_.input.back()) - first;
    Line merged;
    for (int64_t tap_line = 0; count > 0 && tap_line < window_.tap_lines; ++tap_line) {
      const int64_t source = window_.input_line(line, tap_line);
      if (source < 0) continue;
      const int64_t pitch = operand_.pixel_stride();
      TileView view{advance(image, (source * window_.input.back() + first) * pitch * element_bytes_), pitch};
      if (merged.pixels.count > 0) {
        combine({buffer, channels_, count, channels_}, merged.view, view);
        view = {buffer, channels_};
      }
      merged = {{first, count}, view};
    }
    return merged;
  }

  /// Row i of `totals` gets the window that begins at input pixel `start + i * stride`.
  void merge_taps(const Line& line, int64_t start, int64_t stride, const TileTarget& totals) const {
    fill_tile({totals.data, 0, 1, totals.rows * channels_}, &identity_, element_bytes_);
    for (int64_t tap = 0; line.pixels.count > 0 && tap < window_.size.back(); ++tap) {
      const int64_t offset = start + tap * window_.dilations.back() - line.pixels.first;
      const int64_t first = divide_up(std::max<int64_t>(-offset, 0), stride);
      const int64_t end = std::min(totals.rows, divide_up(std::max<int64_t>(line.pixels.count - offset, 0), stride));
      if (first >= end) continue;
      void* const target = advance(totals.data, first * channels_ * element_bytes_);
      const void* const source = advance(line.view.data, (offset + first * stride) * line.view.pitch * element_bytes_);
      combine({target, channels_, end - first, channels_}, {target, channels_}, {source, stride * line.view.pitch});
    }
  }

  void combine(const TileTarget& target, const TileView& a, const TileView& b) const {
    const TileView operands[] = {a, b};
    const bool is_one_row = a.pitch == channels_ && b.pitch == channels_;
    combine_(is_one_row ? TileTarget{target.data, 0, 1, target.rows * channels_} : target, operands);
  }

  SlidingWindow window_;
  DType dtype_;
  int64_t element_bytes_;
  int64_t channels_;
  int64_t stride_;
  /// Whether the window is tried at every pixel, so that its rows are long, and the stride applied to the result.
  bool skips_afterwards_;
  Partition stretches_;
  StridedOperand operand_;
  Writer writer_;
  MapFunction combine_;
  MapFunction copy_;
  uint64_t identity_;
  int threads_;
  Scratch merged_;
  Scratch unskipped_;
  Scratch buffer_;
};

}  // namespace

TacticPtr make_pool(Site& site) { return std::make_unique<Pool>(site); }

}  // namespace camshaft::cpu
