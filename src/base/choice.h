#pragma once

#include <camshaft/error.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "base/text.h"

namespace camshaft {

/// The enumerator at the position of `name` among `names`. Fails with those names, calling the choice a `what`.
template <class Enum>
Enum parse_choice(std::string_view name, std::span<const std::string_view> names, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  throw Error(fmt::format("\"{}\" is not a {}", name, what), fmt::format("choose one of {}", join(names)));
}

}  // namespace camshaft
