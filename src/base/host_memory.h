#pragma once

#include <cstddef>
#include <new>
#include <stdexcept>

namespace camshaft {

/// The machine's memory and swap, or the container's share if that is less. The kernel may grant a larger allocation,
/// and then kills the process that fills it.
size_t host_memory_bytes();

[[noreturn]] void fail_for_lack_of_memory();

/// Calls `body`, and turns the standard library's failures to allocate into an Error.
template <class Body>
auto reporting_lack_of_memory(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail_for_lack_of_memory();
  } catch (const std::length_error&) {
    fail_for_lack_of_memory();
  }
}

}  // namespace camshaft
