#include "backends/cuda/tactics/library_tactics.h"

#include "backends/cuda/tactics/parts.h"

namespace camshaft::cuda {

void propose_library_tactics(const Request& request, LibraryResult stores,
                             const std::function<std::unique_ptr<Tactic>(LibraryJob)>& make, Tactics& tactics) {
  constexpr int kAlgorithms = 6;
  const KernelGroup& group = request.group;
  const Product& product = *request.product;
  const bool reaches_place =
      stores == LibraryResult::kStridedRows ? product.result.row_stride.has_value() : group.output_spacing.is_dense();
  const auto propose = [&](const LibraryEpilogue& epilogue, int count) {
    LibraryJob job{request.product, epilogue, product.result};
    if (epilogue.end == group.outputs.front() && reaches_place) {
      for (; job.rank < count; ++job.rank) tactics.push_back(make(job));
      return;
    }
    job.result = {epilogue.end.dtype(), product.columns()};
    const auto head = head_of(group, epilogue.end, Spacing());
    const GroupPart rest = epilogue_part(group, epilogue.end, request.target);
    for (; job.rank < count; ++job.rank) tactics.push_back(two_part_tactic(group, {head, make(job)}, rest));
  };
  propose(product.epilogue.library, kAlgorithms);
  if (!product.epilogue.library.is_empty()) propose({.end = product.node->result()}, kAlgorithms / 2);
}

}  // namespace camshaft::cuda
