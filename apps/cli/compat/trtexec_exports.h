// The --dump and --export flags. Each function does nothing unless one of its flags is given.
#pragma once

#include <camshaft/context.h>

#include <span>

#include "compat/trtexec_flags.h"
#include "compat/trtexec_timing.h"

namespace camshaft::cli::trtexec {

void report_layers(const Flags& flags, const Engine& engine);
void report_times(const Flags& flags, std::span<const RunTimes> runs);
void report_outputs(const Flags& flags, const Engine& engine, Context& context, std::span<const IoValue> inputs);
void report_profile(const Flags& flags, Context& context, std::span<const IoValue> inputs);

}  // namespace camshaft::cli::trtexec
