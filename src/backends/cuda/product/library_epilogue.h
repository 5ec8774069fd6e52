#pragma once

#include <functional>
#include <optional>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// The start of an epilogue in the one form that cuBLASLt and cuDNN both fuse: relu(product + bias + residual).
struct LibraryEpilogue {
  std::optional<int> bias;      ///< The input that holds one number for each column.
  std::optional<int> residual;  ///< The input that is laid out as the result is.
  bool relu = false;
  Value end;  ///< What the library stores. The bias and residual have its type.

  bool is_empty() const { return !bias && !residual && !relu; }
};

/// Makes the tactic for the library's algorithm number `rank`, in the order of its own heuristic.
using LibraryTacticMaker =
    std::function<std::unique_ptr<Tactic>(const KernelGroup& head, const LibraryEpilogue& epilogue, int rank)>;

/// Proposes `count` algorithms with as much of the epilogue as they can take, and one with none of it. What is left
/// runs as a generated kernel.
void propose_library_tactics(const KernelGroup& group, const Target& target, int count, const LibraryTacticMaker& make,
                             Tactics& tactics);

}  // namespace camshaft::cuda
