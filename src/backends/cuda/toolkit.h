// Which of CUDA 12 and 13 serves a card. One module works with both, whichever headers it was built with.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backends/cuda/architectures.h"
#include "backends/cuda/shared_library.h"

namespace camshaft::cuda {

/// Of the GPUs in this machine. Absent if there is none, or no driver.
std::optional<int> newest_architecture();

/// The newest major version that the driver and the card both allow. What is absent allows any.
int newest_cuda_for(std::optional<int> architecture);

/// Opens `stem`.so.`newest_cuda`, or failing that an older one. `product` names it in the remedy.
SharedLibrary open_toolkit_library(std::string_view stem, std::string_view product, int newest_cuda);

/// How to install `product` for a major version of CUDA.
std::string install_remedy(std::string_view product, int cuda);

}  // namespace camshaft::cuda
