#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace camshaft {

/// The few `candidates` that `name` may be a misspelling or a part of, the likeliest first.
std::vector<std::string_view> near_names(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace camshaft
