#pragma once

#include <memory>

#include "plan/backend.h"

namespace camshaft {

/// The back end for this machine's processor. A run uses at most `threads` threads, the caller's among them, and 0
/// stands for available_processors(). Its streams do their work before they return.
std::shared_ptr<Backend> make_cpu_backend(int threads);

}  // namespace camshaft
