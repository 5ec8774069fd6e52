#pragma once

#include <set>

#include "tensorrt/lowering.h"
#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {

struct AssemblyOptions {
  Lowering::Target target;
  /// Whether int64 inputs and outputs are bound as int32, as they were before version 10.
  bool narrows_int64 = false;
};

/// A network as the model that an engine is built from.
struct Assembly {
  ModelSyntax model;
  std::set<PluginIdentity> plugins;
  std::set<std::string> channels_last;  ///< The inputs and outputs whose second axis has gone last.
  /// The layers that the outputs need, each with the names of its nodes, those of subgraphs too.
  std::vector<std::pair<const Layer*, std::vector<std::string>>> layers;
  std::map<std::string, double> ranges;  ///< The largest magnitudes, by the model's names for its tensors.
};

Assembly assemble(Network& network, AssemblyOptions options);

}  // namespace camshaft::tensorrt
