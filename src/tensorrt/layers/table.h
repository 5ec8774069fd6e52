// The kinds of layer. Each family is a file here, in which a layer is a formula over ONNX's operators.
#pragma once

#include "tensorrt/network.h"

namespace camshaft::tensorrt {

class LayerWriter;
struct Operand;

struct LayerKind {
  LayerType type;
  std::string_view name;
  std::vector<Operand> (*write)(LayerWriter&);
  Settings defaults = {};
  int output_count = 1;
};

using LayerKinds = std::vector<LayerKind>;

LayerKinds arithmetic_layers();
LayerKinds indexing_layers();
LayerKinds loop_layers();
LayerKinds plugin_layers();
LayerKinds recurrent_layers();
LayerKinds shape_layers();
LayerKinds window_layers();

/// Fails for a type that cannot be added.
const LayerKind& kind_of(LayerType type);

/// The layers of one type on the boundary of the loop that `member` belongs to.
std::vector<const Layer*> boundaries_of(const Network& network, const Layer& member, LayerType type);

}  // namespace camshaft::tensorrt
