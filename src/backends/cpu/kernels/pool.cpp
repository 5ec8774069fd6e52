#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/operands.h"
#include "base/dtypes.h"

namespace camshaft::cpu {
namespace {

/// Merges one tap at a time into a stretch of output pixels that stays in the first-level cache.
class Pool final : public Tactic {
 public:
  explicit Pool(Site& site)
      : window_(site),
        dtype_(compute_type(site.anchor().result().dtype())),
        element_bytes_(static_cast<int64_t>(size_of(dtype_))),
        channels_(site.shape_of(site.anchor().result()).back()),
        stretches_(Partition::even(window_.output.back(), 4096 / channels_)),
        operand_(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous, dtype_),
        writer_(site, dtype_),
        combine_(combining_function(combiner_of(site.anchor()), dtype_)),
        identity_(identity_bits(combiner_of(site.anchor()), dtype_)),
        threads_(threads_for(site.count_of(site.anchor().result()) * window_.taps(), site.threads())),
        buffer_(site.reserve(stretches_.size * channels_, dtype_, threads_)) {}

  void run(const Frame& frame) const override {
    const void* const in = operand_.get<void>(frame);
    run_tasks(threads_, window_.output_lines * stretches_.count(), [&](int64_t task, int thread) {
      const int64_t line = task / stretches_.count();
      const Range pixels = stretches_[task % stretches_.count()];
      const Range range{(line * window_.output.back() + pixels.first) * channels_, pixels.count * channels_};
      void* const totals = writer_.target(frame, range.first, buffer_.in(frame, thread));
      fill_tile({totals, 0, 1, range.count}, &identity_, element_bytes_);
      for (int64_t tap_line = 0; tap_line < window_.tap_lines; ++tap_line) {
        const int64_t source = window_.input_line(line, tap_line);
        if (source >= 0) merge_line(pixel_at(in, source * window_.input.back()), pixels, totals);
      }
      writer_.write(frame, range, totals);
    });
  }

  std::string description() const override { return "pool"; }

 private:
  const void* pixel_at(const void* image, int64_t pixel) const {
    return advance(image, pixel * operand_.pixel_stride() * element_bytes_);
  }

  void merge_line(const void* line, Range pixels, void* totals) const {
    for (int64_t tap = 0; tap < window_.size.back(); ++tap) {
      const Range inside = window_.pixels_inside(tap);
      const int64_t first = std::max(pixels.first, inside.first);
      const int64_t count = std::min(pixels.end(), inside.end()) - first;
      if (count <= 0) continue;
      void* const target = advance(totals, (first - pixels.first) * channels_ * element_bytes_);
      const TileView operands[] = {
          {target, channels_},
          {pixel_at(line, window_.input_pixel(first, tap)), window_.strides.back() * operand_.pixel_stride()}};
      combine_({target, channels_, count, channels_}, operands);
    }
  }

  SlidingWindow window_;
  DType dtype_;
  int64_t element_bytes_;
  int64_t channels_;
  Partition stretches_;
  StridedOperand operand_;
  Writer writer_;
  MapFunction combine_;
  uint64_t identity_;
  int threads_;
  Scratch buffer_;
};

}  // namespace

TacticPtr make_pool(Site& site) { return std::make_unique<Pool>(site); }

}  // namespace camshaft::cpu
