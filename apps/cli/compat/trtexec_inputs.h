#pragma once

#include <camshaft/engine.h>

#include "compat/trtexec_flags.h"

namespace camshaft::cli::trtexec {

/// Those of --loadInputs, and generated values for the others.
NamedValues inputs_from(const Flags& flags, std::span<const IoSpec> inputs, const ShapeHint& shapes);

}  // namespace camshaft::cli::trtexec
