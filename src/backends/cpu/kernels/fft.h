// Fast Fourier transforms of any length, in float64.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace camshaft::cpu {

/// Several signals side by side: sample i of signal j is element i * count + j of each part.
struct Signals {
  double* real;
  double* imaginary;

  /// A transform between swapped signals has the opposite sign.
  Signals swapped() const { return {imaginary, real}; }
};

/// Stockham's method for a length whose prime factors are small, and Bluestein's for any other. Immutable.
class Fft {
 public:
  explicit Fft(int64_t length);

  /// The samples that each signal needs room for, which is at least the length.
  int64_t room() const { return std::ssize(roots_); }
  /// The unscaled transform with a negative exponent. It overwrites both arguments, and returns the one that holds it.
  Signals transform(Signals x, Signals spare, int64_t count) const;

 private:
  /// At the length room(). `x` ends up as the one that holds the result.
  void run_stages(Signals& x, Signals& spare, int64_t count) const;

  std::vector<std::complex<double>> roots_;
  /// For Bluestein's method, which convolves with a chirp.
  std::vector<std::complex<double>> chirp_;
  std::vector<std::complex<double>> filter_spectrum_;
};

}  // namespace camshaft::cpu
