#pragma once

#include <camshaft/options.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft {

/// Reads "1x3x8x8" or "1,3,8,8", with or without spaces and brackets. No numbers at all, or "scalar", is rank 0.
Shape parse_shape(std::string_view text);

/// Reads options of the form NAME=SHAPE. A name that comes again starts the next hint.
std::vector<ShapeHint> parse_shape_hints(std::span<const std::string> options);

}  // namespace camshaft
