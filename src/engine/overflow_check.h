#pragma once

#include <camshaft/engine.h>

namespace camshaft {

/// Runs as much of an fp16 engine's graph as takes the CPU a second or two, on generated inputs, and logs a warning
/// that names the first node whose result is finite only in fp32. It leaves the engine as it is, and never fails.
void warn_of_overflow(const Engine& engine, int threads);

}  // namespace camshaft
