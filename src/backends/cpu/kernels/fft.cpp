#include "backends/cpu/kernels/fft.h"

#include <algorithm>
#include <numbers>
#include <span>
#include <utility>

namespace camshaft::cpu {
namespace {

using Root = std::complex<double>;

/// exp(-2 pi i * step / period), which is exact at each quarter of a turn.
Root root_of_unity(int64_t step, int64_t period) {
  const int64_t quarter = 4 * step / period;
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * step % period) / static_cast<double>(period);
  Root root = std::polar(1.0, -angle);
  for (int64_t i = 0; i < quarter; ++i) root = {root.imag(), -root.real()};
  return root;
}

/// Unlike std::complex's, its product has no branch for infinities, and so can be vectorized.
struct Number {
  double real;
  double imaginary;

  Number operator+(Number other) const { return {real + other.real, imaginary + other.imaginary}; }
  Number operator-(Number other) const { return {real - other.real, imaginary - other.imaginary}; }
  Number operator*(double factor) const { return {real * factor, imaginary * factor}; }
  Number operator*(Root root) const {
    return {real * root.real() - imaginary * root.imag(), real * root.imag() + imaginary * root.real()};
  }
  Number times_i() const { return {-imaginary, real}; }
};

/// The transform of kRadix numbers, whose roots of unity are given.
template <int kRadix>
[[gnu::always_inline]] inline void butterfly(const Number* x, const Root* roots, Number* y) {
  if constexpr (kRadix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (kRadix == 4) {
    const Number turned = (x[1] - x[3]).times_i();
    y[0] = (x[0] + x[2]) + (x[1] + x[3]);
    y[1] = (x[0] - x[2]) - turned;
    y[2] = (x[0] + x[2]) - (x[1] + x[3]);
    y[3] = (x[0] - x[2]) + turned;
  } else {
    // Bins k and kRadix - k share their cosines, and have opposite sines.
    y[0] = x[0];
    for (int k = 1; k <= kRadix / 2; ++k) {
      y[0] = y[0] + (x[k] + x[kRadix - k]);
      Number even = x[0];
      Number odd{};
      for (int j = 1; j <= kRadix / 2; ++j) {
        even = even + (x[j] + x[kRadix - j]) * roots[j * k % kRadix].real();
        odd = odd + (x[j] - x[kRadix - j]) * roots[j * k % kRadix].imag();
      }
      y[k] = even + odd.times_i();
      y[kRadix - k] = even - odd.times_i();
    }
  }
}

/// Turns `count` transforms of `length` into kRadix times as many that are as much shorter.
template <int kRadix>
void run_stage(Signals in, Signals out, int64_t length, int64_t count, std::span<const Root> all_roots) {
  const int64_t shorter = length / kRadix;
  const int64_t root_step = std::ssize(all_roots) / length;
  Root roots[kRadix];
  for (int k = 0; k < kRadix; ++k) roots[k] = all_roots[k * shorter * root_step];
  for (int64_t i = 0; i < shorter; ++i) {
    Root twiddles[kRadix];
    for (int k = 0; k < kRadix; ++k) twiddles[k] = all_roots[i * k * root_step];
#pragma GCC ivdep
    for (int64_t signal = 0; signal < count; ++signal) {
      Number x[kRadix];
      Number y[kRadix];
      for (int j = 0; j < kRadix; ++j) {
        const int64_t from = (i + j * shorter) * count + signal;
        x[j] = {in.real[from], in.imaginary[from]};
      }
      butterfly<kRadix>(x, roots, y);
      for (int k = 0; k < kRadix; ++k) {
        const Number twisted = k == 0 ? y[0] : y[k] * twiddles[k];
        const int64_t to = (i * kRadix + k) * count + signal;
        out.real[to] = twisted.real;
        out.imaginary[to] = twisted.imaginary;
      }
    }
  }
}

constexpr std::pair<int, decltype(&run_stage<2>)> kStages[] = {
    {4, run_stage<4>}, {2, run_stage<2>},   {3, run_stage<3>},  {5, run_stage<5>},
    {7, run_stage<7>}, {11, run_stage<11>}, {13, run_stage<13>}};

bool has_only_small_factors(int64_t length) {
  for (const auto& [radix, stage] : kStages) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

/// The least length of at least `least` that is a power of two, or three or five times one.
int64_t quick_length(int64_t least) {
  const auto doubled = [&](int64_t length) {
    while (length < least) length *= 2;
    return length;
  };
  return std::min({doubled(1), doubled(3), doubled(5)});
}

void multiply(Signals x, std::span<const Root> factors, int64_t count) {
  for (int64_t i = 0; i < std::ssize(factors); ++i) {
    const Root factor = factors[i];
    for (int64_t at = i * count; at < (i + 1) * count; ++at) {
      const Number product = Number{x.real[at], x.imaginary[at]} * factor;
      x.real[at] = product.real;
      x.imaginary[at] = product.imaginary;
    }
  }
}

}  // namespace

Fft::Fft(int64_t length) : roots_(has_only_small_factors(length) ? length : quick_length(2 * length - 1)) {
  const int64_t size = room();
  for (int64_t i = 0; i < size; ++i) roots_[i] = root_of_unity(i, size);
  if (size == length) return;

  std::vector<double> memory(4 * size);
  Signals filter{memory.data(), &memory[size]};
  Signals spare{&memory[2 * size], &memory[3 * size]};
  for (int64_t i = 0; i < length; ++i) {
    chirp_.push_back(root_of_unity(i * i % (2 * length), 2 * length));
    filter.real[i] = filter.real[(size - i) % size] = chirp_[i].real();
    filter.imaginary[i] = filter.imaginary[(size - i) % size] = -chirp_[i].imag();
  }
  run_stages(filter, spare, 1);
  for (int64_t i = 0; i < size; ++i)
    filter_spectrum_.push_back(Root(filter.real[i], filter.imaginary[i]) / static_cast<double>(size));
}

void Fft::run_stages(Signals& x, Signals& spare, int64_t count) const {
  int64_t length = room();
  for (const auto& [radix, stage] : kStages) {
    for (; length % radix == 0; length /= radix, count *= radix) {
      stage(x, spare, length, count, roots_);
      std::swap(x, spare);
    }
  }
}

Signals Fft::transform(Signals x, Signals spare, int64_t count) const {
  if (chirp_.empty()) {
    run_stages(x, spare, count);
    return x;
  }
  multiply(x, chirp_, count);
  for (double* const part : {x.real, x.imaginary})
    std::fill(part + std::ssize(chirp_) * count, part + room() * count, 0);
  run_stages(x, spare, count);
  multiply(x, filter_spectrum_, count);
  x = x.swapped();
  run_stages(x, spare, count);
  multiply(x.swapped(), chirp_, count);
  return x.swapped();
}

}  // namespace camshaft::cpu
