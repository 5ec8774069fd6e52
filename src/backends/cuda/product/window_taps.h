#pragma once

#include "ir/graph.h"

namespace camshaft::cuda {

/// The input pixel that one tap of a conv or pool reads for one output pixel.
struct TapSource {
  Dims pixel;     ///< [image, spatial...]
  Dim is_inside;  ///< If not, the tap is on padding.
};

/// `pixel` is [image, spatial...] in the result, and `tap` has a coordinate for each spatial axis.
TapSource source_of_tap(const Node& node, const Dims& pixel, const Dims& tap);

}  // namespace camshaft::cuda
