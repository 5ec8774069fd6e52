// A Stockham FFT of rows that fit in shared memory, in float64. A `Config` has kLength, kRows in a block, kThreads,
// kSign and kAcrossRows.
#pragma once

#include "indexing.cuh"

namespace fourier {

struct alignas(16) Complex {
  double real, imaginary;
};

INLINE Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
INLINE Complex operator*(Complex a, Complex b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

extern __shared__ Complex rows[];

/// Either way, a warp's elements are spread over the banks.
template <class Config>
INLINE Complex& shared_element(uint32_t row, uint32_t position) {
  constexpr int kBankElements = 8;
  const uint32_t slot = row * Config::kLength + position;
  return rows[Config::kAcrossRows ? position * Config::kRows + row : slot + slot / kBankElements];
}

/// The row, and the place in it, of one of a block's butterflies, of which a row has kInRow.
template <class Config, int kInRow>
struct Butterfly {
  INLINE explicit Butterfly(uint32_t number)
      : row(Config::kAcrossRows ? number % Config::kRows : number / kInRow),
        place(Config::kAcrossRows ? number / Config::kRows : number % kInRow) {}

  uint32_t row, place;
};

template <class Config>
INLINE Complex quarter_turned(Complex x) {
  return {-Config::kSign * x.imaginary, Config::kSign * x.real};
}

/// exp(kSign * 2 pi i * steps / kLength), from two short tables.
template <class Config>
struct Roots {
  static constexpr int kFine = 64;
  Complex table[kFine + (Config::kLength + kFine - 1) / kFine];

  INLINE void fill() {
    for (int i = threadIdx.x; i < sizeof(table) / sizeof(Complex); i += Config::kThreads) {
      const int steps = i < kFine ? i : (i - kFine) * kFine;
      sincospi(Config::kSign * 2.0 * steps / Config::kLength, &table[i].imaginary, &table[i].real);
    }
  }

  INLINE Complex operator()(uint32_t steps) const { return table[steps % kFine] * table[kFine + steps / kFine]; }
};

template <class Config, int kRadix>
INLINE Pack<Complex, kRadix> butterfly(const Complex (&x)[kRadix], const Roots<Config>& roots) {
  if constexpr (kRadix == 2) {
    return {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (kRadix == 4) {
    const Complex even = x[0] + x[2], odd = x[1] + x[3], across = x[0] - x[2];
    const Complex turned = quarter_turned<Config>(x[1] - x[3]);
    return {even + odd, across + turned, even - odd, across - turned};
  } else if constexpr (kRadix == 8) {
    constexpr double kCosine = 0.70710678118654752440;  // Of an eighth of a turn.
    const Complex evens[] = {x[0], x[2], x[4], x[6]}, odds[] = {x[1], x[3], x[5], x[7]};
    const Pack<Complex, 4> even = butterfly(evens, roots), odd = butterfly(odds, roots);
    const Complex turned[] = {odd[0], odd[1] * Complex{kCosine, Config::kSign * kCosine},
                              quarter_turned<Config>(odd[2]), odd[3] * Complex{-kCosine, Config::kSign * kCosine}};
    LANES(Complex, 8, sums) = lane < 4 ? even[lane % 4] + turned[lane % 4] : even[lane % 4] - turned[lane % 4];
    return sums;
  } else {
    LANES(Complex, kRadix, powers) = roots(lane * (Config::kLength / kRadix));
    LANES(Complex, kRadix, sums) = x[0];
#pragma unroll
    for (int i = kRadix; i < kRadix * kRadix; ++i) {
      const int term = i / kRadix, bin = i % kRadix;
      sums[bin] = sums[bin] + (bin == 0 ? x[term] : x[term] * powers[term * bin % kRadix]);
    }
    return sums;
  }
}

/// Makes transforms of kDone elements kRadix times as long, and goes on to the later radices. The first pass takes
/// read(row, position), and the last gives write(row, bin, value), where rows count within the block.
template <class Config, int kDone, int kRadix, int... kLater, class Read, class Write>
INLINE void transform(const Roots<Config>& roots, Read read, Write write) {
  constexpr int kStride = Config::kLength / kRadix;
  constexpr int kButterflies = Config::kRows * kStride;
  constexpr int kEach = (kButterflies + Config::kThreads - 1) / Config::kThreads;
  Complex x[kEach][kRadix];
#pragma unroll
  for (int i = 0; i < kEach * kRadix; ++i) {
    const Butterfly<Config, kStride> at(min(threadIdx.x + i / kRadix * Config::kThreads, kButterflies - 1));
    const uint32_t position = at.place + i % kRadix * kStride;
    x[i / kRadix][i % kRadix] = kDone == 1 ? read(at.row, position) : shared_element<Config>(at.row, position);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const uint32_t number = threadIdx.x + i * Config::kThreads;
    if (number >= kButterflies) break;
    const Butterfly<Config, kStride> at(number);
    const uint32_t bin = at.place % kDone;
    if constexpr (kDone > 1) {
      const Complex root = roots(bin * (kStride / kDone));
      Complex power = root;
#pragma unroll
      for (int term = 1; term < kRadix; ++term, power = power * root) x[i][term] = x[i][term] * power;
    }
    const Pack<Complex, kRadix> y = butterfly(x[i], roots);
#pragma unroll
    for (int term = 0; term < kRadix; ++term) {
      const uint32_t position = (at.place - bin) * kRadix + bin + term * kDone;
      if constexpr (sizeof...(kLater) == 0) {
        write(at.row, position, y[term]);
      } else {
        shared_element<Config>(at.row, position) = y[term];
      }
    }
  }
  if constexpr (sizeof...(kLater) > 0) {
    __syncthreads();
    transform<Config, kDone * kRadix, kLater...>(roots, read, write);
  }
}

/// A block takes several runs of rows, so that it works out the roots only once.
template <class Config, int... kRadices, class ReadReal, class ReadImaginary, class Fetch, class Finish>
INLINE void run(Index row_count, Index bins, ReadReal read_real, ReadImaginary read_imaginary, Fetch fetch,
                Finish finish) {
  __shared__ Roots<Config> roots;
  roots.fill();
  begin_kernel();
  for (Index first = Index(blockIdx.x) * Config::kRows; first < row_count; first += Index(gridDim.x) * Config::kRows) {
    const auto read = [&](Index row, Index position) {
      row = lesser(first + row, row_count - 1);
      return Complex{read_real(row, position)[0], read_imaginary(row, position)[0]};
    };
    transform<Config, 1, kRadices...>(roots, read, [&](Index row, Index bin, Complex y) {
      if (first + row < row_count && bin < bins)
        finish(first + row, bin, Pack<double, 2>{y.real, y.imaginary}, fetch(first + row, bin));
    });
  }
}

}  // namespace fourier
