#pragma once

#include <camshaft/engine.h>

#include "compat/trtexec_flags.h"

namespace camshaft::cli::trtexec {

/// Those of --loadInputs, the values among the `given` shapes, and generated values for the others.
NamedValues inputs_from(const Flags& flags, std::span<const IoSpec> inputs, const ShapeHint& given);

}  // namespace camshaft::cli::trtexec
