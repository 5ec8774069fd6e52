#include "backends/cuda/tactics/tactics.h"
#include "base/text.h"

namespace camshaft::cuda {

void propose_irregular(const KernelGroup& group, const Target& /*target*/, Tactics& /*tactics*/) {
  throw Error(
      diagnose(group.anchor->origin(),
               {fmt::format("the CUDA back end has no kernel for {}", name_of(group.anchor->op())), "use the CPU"}));
}

}  // namespace camshaft::cuda
