#pragma once

#include <memory>

#include "compat/trtexec_flags.h"
#include "tensorrt/network.h"

namespace camshaft::cli::trtexec {

/// Such as "fp16".
DType parse_type(std::string_view name);

/// The model with the types and formats of the flags, and with the registry's plugins for its unknown operators. Null
/// if there are neither, so that the file serves as it is.
std::unique_ptr<tensorrt::Network> network_from(const Flags& flags);

}  // namespace camshaft::cli::trtexec
