#pragma once

#include "tensorrt/lowering.h"

namespace camshaft::tensorrt {

/// The tensors that a loop needs in order to run, whichever of its outputs `member` is.
std::vector<const NetworkTensor*> tensors_of_loop(const Network& network, const Layer& member);

/// Moves the nodes that depend on the recurrences and iterators of `layers` into the bodies of Loop nodes.
void fold_loops(Lowering& lowering, std::span<const Layer* const> layers, GraphSyntax& graph);

}  // namespace camshaft::tensorrt
