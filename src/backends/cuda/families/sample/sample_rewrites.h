#pragma once

#include "backends/cuda/target.h"
#include "ir/rewriter.h"

namespace camshaft::cuda {

Rules sample_rewrites(const Target& target);

}  // namespace camshaft::cuda
