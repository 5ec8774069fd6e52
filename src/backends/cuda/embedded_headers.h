#pragma once

#include <span>

namespace camshaft::cuda {

struct EmbeddedHeader {
  const char* name;
  const char* source;
};

/// The files of kernels/, which the build embeds.
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace camshaft::cuda
