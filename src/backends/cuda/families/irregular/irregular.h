// The primitives whose loops follow their data: each has a tactic that runs every shape.
#pragma once

#include <memory>
#include <string>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

std::unique_ptr<Tactic> scatter_tactic(const KernelGroup& group, const Target& target);
std::unique_ptr<Tactic> prefix_tactic(const KernelGroup& group, const Target& target);
std::unique_ptr<Tactic> nonzero_tactic(const KernelGroup& group, const Target& target);
std::unique_ptr<Tactic> sort_tactic(const KernelGroup& group, const Target& target);
/// For lines of which few elements matter. Null for others.
std::unique_ptr<Tactic> selecting_sort_tactic(const KernelGroup& group, const Target& target);
/// Null unless very many may be kept.
std::unique_ptr<Tactic> radix_sort_tactic(const KernelGroup& group, const Target& target);
std::unique_ptr<Tactic> nms_tactic(const KernelGroup& group, const Target& target);

/// Defines `name(pack)`, which gives that pack of `width` of the value's elements, in row-major order.
void define_flat_reader(KernelWriter& kernel, const std::string& name, Value value, int width = 1);

/// The template in kernels/reducers.cuh for kSum, kProduct, kMin or kMax.
std::string_view folding_reducer(Combiner combiner);

/// A tensor as lines along one axis. lines.cuh has its twin.
struct Lines {
  Lines(Value value, int axis);
  std::string print(const KernelWriter& kernel) const;

  Dim count;
  Dim length;
  Dim stride;
};

inline int64_t index_bytes(const Target& target) { return target.wide_indices ? 8 : 4; }

}  // namespace camshaft::cuda
