#pragma once

#include <camshaft/context.h>

#include <span>
#include <vector>

#include "compat/trtexec_flags.h"

namespace camshaft::cli::trtexec {

/// One run. All are milliseconds, and `start` is counted from the first run of the warm-up.
struct RunTimes {
  double start = 0;
  double upload = 0;
  double enqueue = 0;
  double compute = 0;
  double download = 0;
  double end = 0;

  double latency() const { return upload + compute + download; }
};

/// Runs one after another on host inputs, as --warmUp, --duration and their like say.
std::vector<RunTimes> measure(const Flags& flags, const Engine& engine, Context& context,
                              std::span<const IoValue> inputs);
void print_summary(const Flags& flags, std::span<const RunTimes> runs);

}  // namespace camshaft::cli::trtexec
