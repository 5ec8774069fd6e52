// What the families that call a library share.
#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

/// As much of a product's group as one call of a library does.
struct LibraryJob {
  std::shared_ptr<const Product> product;
  LibraryEpilogue epilogue;
  ResultPlace result;  ///< Of epilogue.end. It has a row stride.
  int rank = 0;        ///< Of the algorithm, in the order of the library's own heuristic.
};

/// How a library can store its result.
enum class LibraryResult : uint8_t { kDense, kStridedRows };

/// Proposes a few algorithms with as much of the epilogue as they can take, and fewer with none of it. What is left
/// runs as a generated kernel.
void propose_library_tactics(const Request& request, LibraryResult stores,
                             const std::function<std::unique_ptr<Tactic>(LibraryJob)>& make, Tactics& tactics);

}  // namespace camshaft::cuda
