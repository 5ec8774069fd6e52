#pragma once

#include <memory>

#include "plan/backend.h"

namespace camshaft::cpu {

/// A stream that runs CpuLaunch steps on the caller's thread, in order, before it returns.
std::unique_ptr<Stream> make_stream();

}  // namespace camshaft::cpu
