// Matrix products, convolutions and pooling.
#include <array>

#include "reference/elements.h"
#include "reference/routines.h"

namespace camshaft::reference {
namespace {

/// Independent partial sums let the additions overlap.
template <class T>
T dot(const T* a, const T* b, int64_t count) {
  constexpr int64_t kLanes = 8;
  T total = 0;
  int64_t i = 0;
  if (count >= kLanes) {
    std::array<T, kLanes> partial{};
    for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < kLanes; ++lane) partial[lane] += a[i + lane] * b[i + lane];
    }
    for (const T sum : partial) total += sum;
  }
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

/// Signed integers multiply and add as unsigned ones do, for which wrapping is defined.
template <class Body>
void visit_product_type(DType dtype, const Body& body) {
  is_float(dtype) ? body(double{}) : body(uint64_t{});
}

template <class T>
void multiply(const Tensor& a, const Tensor& b, const Tensor& result) {
  constexpr int64_t kRowsPerBand = 16;  // Each row of b is used this often while it is in the cache.
  const int64_t m = a.shape()[a.rank() - 2];
  const int64_t n = b.shape()[b.rank() - 2];
  const int64_t k = a.shape().back();
  const int64_t bands = (m + kRowsPerBand - 1) / kRowsPerBand;
  const std::vector<T> right = load_as<T>(b);
  for_pieces(result.element_count() / (m * n) * bands, kRowsPerBand * n * k, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t matrix = band / bands;
      const int64_t first_row = matrix * m + band % bands * kRowsPerBand;
      const int64_t rows = std::min(kRowsPerBand, (matrix + 1) * m - first_row);
      const std::vector<T> left = load_as<T>(a, first_row * k, rows * k);
      std::vector<T> sums(rows * n);
      for (int64_t j = 0; j < n; ++j) {
        const T* column = right.data() + (matrix * n + j) * k;
        for (int64_t i = 0; i < rows; ++i) sums[i * n + j] = dot(left.data() + i * k, column, k);
      }
      store_into(result, first_row * n, sums);
    }
  });
}

/// A position in the window, and the input pixel under it, both row-major. Pixels are numbered across the batch.
struct Tap {
  int64_t position;
  int64_t pixel;
};

/// Which input pixels each output pixel reads.
struct Footprint {
  const ConcreteWindow& window;
  const Shape& input;
  const Shape& output;
  bool transposed = false;

  int rank() const { return static_cast<int>(window.size.size()); }
  int64_t output_pixels() const { return extent_of_axes(output, 0, rank() + 1); }

  /// The input coordinate that window offset `k` reads for output coordinate `o`, or -1 in the padding.
  int64_t source(int axis, int64_t o, int64_t k) const {
    const int64_t stride = window.strides[axis];
    const int64_t reach = k * window.dilations[axis] - window.pads_before[axis];
    if (transposed && (o - reach) % stride != 0) return -1;
    const int64_t coordinate = transposed ? (o - reach) / stride : o * stride + reach;
    return coordinate >= 0 && coordinate < input[axis + 1] ? coordinate : -1;
  }

  std::vector<Tap> taps_of(int64_t output_pixel) const {
    int64_t pixels_per_step = extent_of_axes(output, 1, rank() + 1);
    std::vector<Tap> taps{{.position = 0, .pixel = output_pixel / pixels_per_step}};
    for (int axis = 0; axis < rank(); ++axis) {
      pixels_per_step /= output[axis + 1];
      const int64_t o = output_pixel / pixels_per_step % output[axis + 1];
      std::vector<Tap> longer;
      for (const Tap& tap : taps) {
        for (int64_t k = 0; k < window.size[axis]; ++k) {
          const int64_t coordinate = source(axis, o, k);
          if (coordinate < 0) continue;
          longer.push_back({tap.position * window.size[axis] + k, tap.pixel * input[axis + 1] + coordinate});
        }
      }
      taps = std::move(longer);
    }
    return taps;
  }
};

/// `weights` are [out, window..., in / groups].
template <class T>
void convolve(const Tensor& x, const Tensor& weights, const Footprint& footprint, int64_t groups,
              const Tensor& result) {
  const std::vector<T> image = load_as<T>(x);
  const std::vector<T> filters = load_as<T>(weights);
  const int64_t channels = x.shape().back();
  const int64_t filter_count = result.shape().back();
  const int64_t depth = channels / groups;
  const int64_t positions = element_count(footprint.window.size);
  for_pieces(footprint.output_pixels(), weights.element_count(), [&](int64_t begin, int64_t end) {
    std::vector<T> sums(filter_count);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const std::vector<Tap> taps = footprint.taps_of(pixel);
      for (int64_t filter = 0; filter < filter_count; ++filter) {
        const int64_t first_channel = filter / (filter_count / groups) * depth;
        sums[filter] = 0;
        for (const Tap& tap : taps) {
          sums[filter] += dot(image.data() + tap.pixel * channels + first_channel,
                              filters.data() + (filter * positions + tap.position) * depth, depth);
        }
      }
      store_into(result, pixel * filter_count, sums);
    }
  });
}

/// [in, window..., out / groups] as [out, window..., in / groups].
Tensor swap_channel_roles(const Tensor& weights, const ConcreteWindow& window, int64_t groups) {
  const Shape grouped{groups, weights.shape().front() / groups, element_count(window.size), weights.shape().back()};
  return transpose(weights.reshaped(grouped), {0, 3, 2, 1});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, DType dtype) {
  check(a.shape().back() == b.shape().back(), "a matmul's operands have one depth");
  Shape shape = a.shape();
  shape.back() = b.shape()[b.rank() - 2];
  Tensor result(dtype, shape);
  if (result.element_count() > 0) visit_product_type(dtype, [&]<class T>(T) { multiply<T>(a, b, result); });
  return result;
}

Tensor conv(const Tensor& x, const Tensor& weights, const ConcreteWindow& window, int64_t groups, bool transposed,
            DType dtype, const Shape& shape) {
  Tensor result(dtype, shape);
  if (result.element_count() == 0) return result;
  const Tensor filters = transposed ? swap_channel_roles(weights, window, groups) : weights;
  const Footprint footprint{window, x.shape(), shape, transposed};
  visit_product_type(dtype, [&]<class T>(T) { convolve<T>(x, filters, footprint, groups, result); });
  return result;
}

Tensor pool(const Tensor& x, const ConcreteWindow& window, Combiner combiner, DType dtype, const Shape& shape) {
  Tensor result(dtype, shape);
  if (result.element_count() == 0) return result;
  const Footprint footprint{window, x.shape(), shape};
  const int64_t channels = shape.back();
  visit_accumulator(x.dtype(), [&]<class T>(T) {
    const std::vector<T> image = load_as<T>(x);
    for_pieces(footprint.output_pixels(), element_count(window.size) * channels, [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        std::vector<T> totals(channels, identity_of<T>(combiner, x.dtype()));
        for (const Tap& tap : footprint.taps_of(pixel)) {
          for (int64_t c = 0; c < channels; ++c)
            totals[c] = combine(combiner, totals[c], image[tap.pixel * channels + c]);
        }
        store_into(result, pixel * channels, totals);
      }
    });
  });
  return result;
}

}  // namespace camshaft::reference
