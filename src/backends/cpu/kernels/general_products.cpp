// Matrix products and convolutions for whatever the tuned tactics decline. They accumulate in 64 bits.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/wide_products.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  // Independent sums hide the latency of an addition.
  constexpr int kSums = 8;
  T sums[kSums] = {};
  int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int j = 0; j < kSums; ++j) sums[j] += a[i + j] * b[i + j];
  }
  T total = 0;
  for (; i < count; ++i) total += a[i] * b[i];
  for (const T sum : sums) total += sum;
  return total;
}

/// Both operands and the result in Held, which integers compute in as Wrapping<Held>.
template <class Held>
class GeneralProduct : public Tactic {
 protected:
  using T = Wrapping<Held>;

  explicit GeneralProduct(Site& site)
      : left_(site, site.anchor().operand(0), kDTypeOf<Held>),
        right_(site, site.anchor().operand(1), kDTypeOf<Held>),
        result_(site, kDTypeOf<Held>),
        result_count_(site.count_of(site.anchor().result())),
        threads_(threads_for(result_count_ + site.count_of(site.anchor().operand(0)) * 16, site.threads())) {}

  void run(const Frame& frame) const final {
    multiply(left_.get<T>(frame), right_.get<T>(frame), result_.target<T>(frame));
    result_.finish(frame);
  }
  virtual void multiply(const T* left, const T* right, T* out) const = 0;

  int64_t result_count() const { return result_count_; }
  int threads() const { return threads_; }

 private:
  DenseOperand left_;
  DenseOperand right_;
  DenseResult result_;
  int64_t result_count_;
  int threads_;
};

template <class Held, class T = Wrapping<Held>>
class GeneralMatmul final : public GeneralProduct<Held> {
 public:
  explicit GeneralMatmul(Site& site)
      : GeneralProduct<Held>(site),
        rows_(site.shape_of(site.anchor().result()).end()[-2]),
        columns_(site.shape_of(site.anchor().result()).back()),
        depth_(site.shape_of(site.anchor().operand(0)).back()) {}

  std::string description() const override { return "general matrix product"; }

 private:
  void multiply(const T* a, const T* b, T* out) const override {
    // A block of rows shares each row of b while that is in the cache.
    const Partition blocks{rows_, 16};
    const int64_t matrices = this->result_count() / (rows_ * columns_);
    run_tasks(this->threads(), matrices * blocks.count(), [&](int64_t task, int) {
      const int64_t matrix = task / blocks.count();
      const Range rows = blocks[task % blocks.count()];
      const int64_t row = matrix * rows_ + rows.first;
      multiply_wide(WideProduct<T>{a + row * depth_, b + matrix * columns_ * depth_, out + row * columns_, rows.count,
                                   columns_, depth_});
    });
  }

  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
};

/// A transposed convolution pairs the same pixels and weights as a plain one, with the data flowing the other way. So
/// here "near" is the tensor with a pixel for each place of the window, and "far" the one that the window covers.
template <class Held, class T = Wrapping<Held>>
class GeneralConv final : public GeneralProduct<Held> {
 public:
  explicit GeneralConv(Site& site)
      : GeneralProduct<Held>(site),
        window_(site),
        transposed_(site.anchor().attributes().flag("transposed")),
        groups_(site.anchor().attributes().integer("groups")),
        near_channels_(site.shape_of(site.anchor().operand(1)).front()),
        group_far_channels_(site.shape_of(site.anchor().operand(1)).back()) {}

  std::string description() const override { return "general convolution"; }

 private:
  void multiply(const T* x, const T* weights, T* out) const override {
    std::fill_n(out, this->result_count(), T{0});
    if (window_.output_lines == 0) return;
    // The lines of one image add to the same pixels of a transposed convolution's result.
    const Partition lines{window_.output_lines, transposed_ ? window_.output_lines / window_.batch : 1};
    run_tasks(this->threads(), lines.count(), [&](int64_t task, int) {
      for (int64_t line = lines[task].first; line < lines[task].end(); ++line) add_line(x, weights, out, line);
    });
  }

  void add_line(const T* x, const T* weights, T* out, int64_t line) const {
    for (int64_t tap = 0; tap < window_.taps(); ++tap) {
      const int64_t far_line = window_.input_line(line, tap / window_.size.back());
      if (far_line < 0) continue;
      const Range pixels = window_.pixels_inside(tap % window_.size.back());
      for (int64_t pixel = pixels.first; pixel < pixels.end(); ++pixel) {
        const int64_t far = far_line * window_.input.back() + window_.input_pixel(pixel, tap % window_.size.back());
        add_tap(x, weights + tap * group_far_channels_, out, line * window_.output.back() + pixel, far);
      }
    }
  }

  void add_tap(const T* x, const T* weights, T* out, int64_t near_pixel, int64_t far_pixel) const {
    for (int64_t channel = 0; channel < near_channels_; ++channel) {
      const T* const filter = weights + channel * window_.taps() * group_far_channels_;
      const int64_t near = near_pixel * near_channels_ + channel;
      const int64_t far = (far_pixel * groups_ + channel / (near_channels_ / groups_)) * group_far_channels_;
      if (transposed_) {
        for (int64_t i = 0; i < group_far_channels_; ++i) out[far + i] += x[near] * filter[i];
      } else {
        out[near] += dot(x + far, filter, group_far_channels_);
      }
    }
  }

  SlidingWindow window_;
  bool transposed_;
  int64_t groups_;
  int64_t near_channels_;
  int64_t group_far_channels_;
};

}  // namespace

TacticPtr make_general_matmul(Site& site) {
  if (is_float(site.anchor().result().dtype())) return std::make_unique<GeneralMatmul<double>>(site);
  return std::make_unique<GeneralMatmul<int64_t>>(site);
}

TacticPtr make_general_conv(Site& site) {
  if (is_float(site.anchor().result().dtype())) return std::make_unique<GeneralConv<double>>(site);
  return std::make_unique<GeneralConv<int64_t>>(site);
}

}  // namespace camshaft::cpu
