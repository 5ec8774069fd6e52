#pragma once

#include <functional>
#include <vector>

#include "backends/cuda/gpu.h"

namespace camshaft::cuda {

/// Milliseconds on the device for each of `repeats` calls of `enqueue`. Each follows a call of `prelude`, if given.
/// The GPU's context is current.
std::vector<double> time_on_device(const Gpu& gpu, CUstream stream, int repeats, const std::function<void()>& enqueue,
                                   const std::function<void()>& prelude = {});

}  // namespace camshaft::cuda
