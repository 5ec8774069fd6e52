#include "backends/cuda/families/irregular/irregular.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/text.h"

namespace camshaft::cuda {

std::unique_ptr<Tactic> nms_tactic(const KernelGroup& group, const Target& target) {
  constexpr int kThreads = 512;
  constexpr int64_t kBoxBytes = 16;
  const Node& node = *group.anchor;
  const Value kept = node.result();

  KernelWriter kernel(group, target, "nms.cuh");
  define_flat_reader(kernel, "boxes", node.operand(0), 4);
  define_flat_reader(kernel, "eligible", node.operand(1));
  define_flat_reader(kernel, "limit", node.operand(2));
  define_flat_reader(kernel, "threshold", node.operand(3));
  kernel.statement("begin_kernel();");
  kernel.statement(
      fmt::format("suppress_non_maxima<{}>({}, limit(0)[0], threshold(0)[0], out0, workspace, boxes, eligible);",
                  kThreads, kernel.print(kept.dim(1))));
  const Grid grid{
      .function = kernel.finish("nms", launch_bounds(kThreads)), .blocks_x = kept.dim(0), .threads = kThreads};
  return generated_tactic("nms", group, {grid}, kept.element_count() * kBoxBytes);
}

}  // namespace camshaft::cuda
