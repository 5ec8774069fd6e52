// The custom operator that stands for a plugin in a model. Its attributes hold all that the plugin serialized.
#pragma once

#include <mutex>

#include "onnx/syntax.h"
#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {

struct PluginCall {
  PluginIdentity identity;
  std::string layer_name;
  std::string serialized;
  std::vector<DType> dtypes;  ///< Of the outputs.
  Formulas formulas;
  Formulas::Shapes shapes;
  size_t workspace_bytes = 0;
};

/// A plugin has one kernel, which is given the memory of the device that the engine was built on. `key` tells the
/// calls of one model apart.
NodeSyntax node_of(const PluginCall& call, const std::string& key, bool is_on_gpu);
/// Before an engine that may hold such nodes is loaded.
void register_plugin_operators();

/// One execution context's own plugins, each restored at its first run.
class PluginInstances {
 public:
  /// While it lives, this thread's runs use these instances. Other runs share a set that lasts as long as the process.
  class Use {
   public:
    explicit Use(PluginInstances& instances);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    PluginInstances* outer_;
  };

  struct Instance {
    std::shared_ptr<Plugin> plugin;
    std::vector<Shape> shapes;  ///< Of its last run.
  };

  std::recursive_mutex mutex;
  std::map<std::string, Instance> by_key;
};

}  // namespace camshaft::tensorrt
