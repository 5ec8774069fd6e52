#pragma once

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// Makes a lookup of each byte that many operations compute from one other byte, as a quantized activation function
/// does. The operations that it stands for stay, unused.
void tabulate_byte_functions(std::vector<TileOperation>& operations);

}  // namespace camshaft::cpu
