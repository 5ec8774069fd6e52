// The table of kernel families. Lowering, fusion and the proposal of tactics know the families only through it.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/families/family.h"

namespace camshaft::cuda {

std::span<const Family* const> all_families();
/// Those that support the anchor, likeliest first. The last has its general path.
std::vector<const Family*> families_for(const Anchor& anchor);

}  // namespace camshaft::cuda
