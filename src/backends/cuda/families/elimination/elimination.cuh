// Gaussian elimination with partial pivoting, in float64, by one block for each matrix.
#pragma once

#include "indexing.cuh"

namespace elimination {

extern __shared__ double cells[];

/// With kInverts, the identity lies beside the matrix, and becomes its inverse.
template <int kSize, bool kInverts>
struct Matrix {
  static constexpr int kColumns = kInverts ? 2 * kSize : kSize;
  static constexpr int kPitch = kColumns | 1;

  static INLINE double& at(int row, int column) { return cells[row * kPitch + column]; }

  template <class Read>
  static INLINE void load(Read read) {
    for (int i = threadIdx.x; i < kSize * kColumns; i += blockDim.x) {
      const int row = i / kColumns, column = i % kColumns;
      at(row, column) = column < kSize ? read(blockIdx.x, row, column)[0] : column - kSize == row;
    }
    __syncthreads();
  }

  /// The first row from `k` on that is largest in column `k`, where NaN is largest of all. Each warp works it out.
  static INLINE int pivot_row(int k) {
    int64_t largest = -1;
    int found = k;
    for (int row = k + threadIdx.x % kWarpSize; row < kSize; row += kWarpSize) {
      const int64_t magnitude = __double_as_longlong(at(row, k)) & 0x7fffffffffffffff;
      if (magnitude > largest) largest = magnitude, found = row;
    }
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      const int64_t other = __shfl_xor_sync(kAllLanes, largest, distance);
      const int row = __shfl_xor_sync(kAllLanes, found, distance);
      if (other > largest || (other == largest && row < found)) largest = other, found = row;
    }
    return found;
  }

  /// Gives the determinant. The columns that are done with are left as they were.
  static INLINE double eliminate() {
    double determinant = 1;
    for (int k = 0; k < kSize; ++k) {
      const int chosen = pivot_row(k);
      const double pivot = at(chosen, k);
      if (!kInverts && pivot == 0) return 0;
      determinant *= chosen == k ? pivot : -pivot;
      __syncthreads();
      for (int column = k + threadIdx.x; column < kColumns; column += blockDim.x) {
        const double leading = at(chosen, column);
        at(chosen, column) = at(k, column);
        at(k, column) = leading;
      }
      __syncthreads();
      // The leading row is not scaled, so that equal rows cancel exactly.
      for (int row = (kInverts ? 0 : k + 1) + threadIdx.x / 8; row < kSize; row += blockDim.x / 8) {
        const double factor = at(row, k) / pivot;
        for (int column = k + 1 + threadIdx.x % 8; column < kColumns && row != k; column += 8)
          at(row, column) -= factor * at(k, column);
      }
      __syncthreads();
    }
    return determinant;
  }
};

template <int kSize, class Read, class Fetch, class Finish>
INLINE void determinant(Read read, Fetch fetch, Finish finish) {
  begin_kernel();
  Matrix<kSize, false>::load(read);
  const double found = Matrix<kSize, false>::eliminate();
  if (threadIdx.x == 0) finish(blockIdx.x, splat<1>(found), fetch(blockIdx.x));
}

template <int kSize, class Read, class Fetch, class Finish>
INLINE void inverse(Read read, Fetch fetch, Finish finish) {
  using Both = Matrix<kSize, true>;
  begin_kernel();
  Both::load(read);
  Both::eliminate();
  for (int i = threadIdx.x; i < kSize * kSize; i += blockDim.x) {
    const Index position = Index(blockIdx.x) * (kSize * kSize) + i;
    const int row = i / kSize;
    finish(position, splat<1>(Both::at(row, kSize + i % kSize) / Both::at(row, row)), fetch(position));
  }
}

}  // namespace elimination
