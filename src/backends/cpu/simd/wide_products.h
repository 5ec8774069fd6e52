// Products of 64-bit numbers, with vectors along the depth.
#pragma once

#include <cstdint>

namespace camshaft::cpu {

/// out[rows, columns] = a[rows, depth] times the transpose of b[columns, depth], all dense.
template <class T>
struct WideProduct {
  const T* a;
  const T* b;
  T* out;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

void multiply_wide(const WideProduct<double>& product);
/// The sums wrap.
void multiply_wide(const WideProduct<uint64_t>& product);

}  // namespace camshaft::cpu
