#pragma once

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// The tactics of every family that supports the group, likeliest first. The last is the general path: it runs every
/// shape, and the others are checked against it. The group and the target outlive them.
Tactics propose_tactics(const KernelGroup& group, const Target& target);

}  // namespace camshaft::cuda
