#include "tensorrt/layers/table.h"

#include <fmt/format.h>

#include <algorithm>

namespace camshaft::tensorrt {

const LayerKind& kind_of(LayerType type) {
  static const LayerKinds kinds = [] {
    LayerKinds all;
    for (const auto family : {arithmetic_layers, indexing_layers, loop_layers, plugin_layers, recurrent_layers,
                              shape_layers, window_layers}) {
      for (LayerKind& kind : family()) all.push_back(std::move(kind));
    }
    return all;
  }();
  const auto found = std::ranges::find(kinds, type, &LayerKind::type);
  if (found != kinds.end()) return *found;
  throw Error(fmt::format("layers of type {} cannot be added", static_cast<int>(type)), "parse an ONNX model instead");
}

}  // namespace camshaft::tensorrt
