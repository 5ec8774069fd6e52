#pragma once

#include <camshaft/options.h>
#include <camshaft/system.h>

#include <memory>

#include "plan/backend.h"

namespace camshaft {

/// Opens libcamshaft_cuda.so from beside this library, once. Fails if it is not there.
const CudaModule& cuda_module();

/// Those that nothing is known to rule out, short of starting them. It never fails.
std::vector<DeviceInfo> usable_gpus();

/// The back end that `options` ask for. The choice that "auto" makes is logged.
std::shared_ptr<Backend> open_backend(const RuntimeOptions& options);

}  // namespace camshaft
