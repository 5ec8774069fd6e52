#pragma once

#include <camshaft/options.h>

#include <string>
#include <vector>

#include "compat/trtexec_flags.h"
#include "ir/model.h"

namespace camshaft::cli::trtexec {

/// The nodes that --layerPrecisions and --layerOutputTypes pin to another float type than that of `precision`. They run
/// in fp32, which holds them all.
std::vector<std::string> nodes_to_keep(const Flags& flags, const Model& model, Precision precision);

}  // namespace camshaft::cli::trtexec
