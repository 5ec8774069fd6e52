#pragma once

#include <cstddef>

namespace camshaft {

/// memcpy, with the help of a few threads if the size repays it. One core moves a small part of what a PCIe link does.
/// The threads serve one copy at a time, which never waits for them to wake.
void parallel_copy(void* to, const void* from, size_t bytes);

}  // namespace camshaft
