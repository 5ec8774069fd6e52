#include "backends/cuda/tactics/library_tactics.h"

#include "backends/cuda/tactics/parts.h"

namespace camshaft::cuda {

void propose_library_tactics(const Request& request, const std::function<std::unique_ptr<Tactic>(LibraryJob)>& make,
                             Tactics& tactics) {
  constexpr int kAlgorithms = 6;
  const KernelGroup& group = request.group;
  const Product& product = *request.product;
  const auto propose = [&](const LibraryEpilogue& epilogue, int count) {
    LibraryJob job{request.product, epilogue, product.result, 0, request.target.allow_tf32};
    if (epilogue.end == group.outputs.front() && product.result.row_stride) {
      for (; job.rank < count; ++job.rank) tactics.push_back(make(job));
      // A library may have no kernel that leaves gaps, or only a slow one.
      if (group.output_spacing.is_dense()) return;
    }
    job.result = {epilogue.end.dtype(), product.columns()};
    const auto head = head_of(group, epilogue.end, Spacing());
    const GroupPart rest = epilogue_part(group, epilogue.end, request.target);
    for (job.rank = 0; job.rank < count; ++job.rank) tactics.push_back(two_part_tactic(group, {head, make(job)}, rest));
  };
  propose(product.epilogue.library, kAlgorithms);
  if (!product.epilogue.library.is_empty()) propose({.end = product.node->result()}, kAlgorithms / 2);
}

}  // namespace camshaft::cuda
