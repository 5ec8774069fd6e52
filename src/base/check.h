#pragma once

#include <source_location>
#include <string_view>

namespace camshaft {

/// Reports a fault in Camshaft itself, as an Error, so that the host process lives on.
[[noreturn]] void fail_internal(std::string_view what, std::source_location where = std::source_location::current());

/// States what our own code guarantees. Anything that a model, input or file decides needs a proper diagnostic.
inline void check(bool holds, std::string_view expectation,
                  std::source_location where = std::source_location::current()) {
  if (!holds) fail_internal(expectation, where);
}

}  // namespace camshaft
