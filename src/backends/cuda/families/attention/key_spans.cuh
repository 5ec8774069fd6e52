// What all attention's kernels do to their scores before the softmax.
#pragma once

#include "indexing.cuh"
#include "scalar_functions.cuh"

/// A product of a query and a key, soft-capped to (-1, 1) if Config::kIsCapped. The scale is then the cap.
template <class Config, class T>
INLINE float capped(float product) {
  if constexpr (!Config::kIsCapped) {
    return product;
  } else if constexpr (kIsNarrowFloat<T>) {
    return 1 - 2 * fast_reciprocal(1 + fast_exp2(product * (2 * kLog2E * Config::kCapSlope)));
  } else {
    return tanhf(product * Config::kCapSlope);
  }
}

/// The keys of a block of queries.
struct KeySpans {
  int first, end;                ///< Open to any of them.
  int first_shared, end_shared;  ///< Open to all.
  bool is_plain;                 ///< The bias is zero throughout each query's span, and so need not be read.

  INLINE bool covers(int first_key, int keys) const {
    return first_shared <= first_key && first_key + keys <= end_shared;
  }
};

/// For a whole warp to call. read(query, i) gives number i of a query's span.
template <int kQueries, class Read>
INLINE KeySpans merge_spans(Index first_query, Index queries, Read read) {
  KeySpans own{0x7fffffff, 0, 0, 0x7fffffff, true};
#pragma unroll
  for (int row = 0; row < kQueries; row += kWarpSize) {
    const Index query = lesser(first_query + lesser(row + int(threadIdx.x % kWarpSize), kQueries - 1), queries - 1);
    const int first = read(query, 0), end = read(query, 1);
    own = {min(own.first, first), max(own.end, end), max(own.first_shared, first), min(own.end_shared, end),
           bool(own.is_plain & (read(query, 2) != 0))};
  }
  return {__reduce_min_sync(kAllLanes, own.first), __reduce_max_sync(kAllLanes, own.end),
          __reduce_max_sync(kAllLanes, own.first_shared), __reduce_min_sync(kAllLanes, own.end_shared),
          bool(__all_sync(kAllLanes, own.is_plain))};
}
