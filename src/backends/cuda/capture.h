// Graphs that the caller captures from a stream that our work goes to. The GPU's context is current throughout.
#pragma once

#include <memory>
#include <optional>

#include "backends/cuda/driver.h"

namespace camshaft::cuda {

struct Capture {
  uint64_t id = 0;
  CUgraph graph = nullptr;
};

/// Absent unless `stream` is being captured.
std::optional<Capture> capture_of(CUstream stream);

/// Holds `resource` until the captured graph, with every copy and executable made of it, has been destroyed.
void keep_with(const Capture& capture, std::shared_ptr<const void> resource);

/// Lets go of what such graphs held. The driver tells of their end on a thread that may not call it, so this is later.
void release_ended_captures();

}  // namespace camshaft::cuda
