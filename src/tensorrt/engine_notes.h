// What TensorRT's interface knows of an engine beyond its model, kept among the notes of its file.
#pragma once

#include <camshaft/options.h>

#include <set>

#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {

struct EngineNotes {
  std::string name;
  std::vector<Profile> profiles;
  int64_t max_batch = 0;  ///< 0 if the batch is explicit.
  std::set<std::string> channels_last;
  std::set<PluginIdentity> plugins;
  int profiling_verbosity = 0;
  /// Only in files of earlier releases: the usual values of shape inputs, for each profile.
  std::vector<ShapeHint> usual_values;

  /// From the shapes that a program gives to the model's own.
  ShapeHint in_model_order(ShapeHint shapes) const;

  void write(BuildOptions& options) const;
  /// An engine that another interface built has none of them.
  static EngineNotes read(const BuildOptions& options);
};

}  // namespace camshaft::tensorrt
