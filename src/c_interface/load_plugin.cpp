#include <camshaft/load_plugin.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "c_interface/plugin_operator.h"

namespace camshaft {
namespace {

[[noreturn]] void refuse_tensorrt_plugin(const std::string& path) {
  throw Error(fmt::format("{} is a TensorRT plugin, which Camshaft cannot load", path),
              "compile it again against `python -m camshaft.compat --tensorrt-root`, port its kernels to "
              "<camshaft/plugin.h>, or leave it out if Camshaft has the operator built in");
}

/// The library is never closed: it may have registered handlers, and kernels of its own may be in flight.
void* open_library(const std::string& path) {
  // To dlopen, a name with no slash is never a file in the current folder.
  const bool is_local = path.find('/') == std::string::npos && access(path.c_str(), F_OK) == 0;
  if (void* library = dlopen((is_local ? "./" + path : path).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  if (reason.find("libnvinfer") != std::string::npos) refuse_tensorrt_plugin(path);
  throw Error(fmt::format("the plugin {} cannot be loaded: {}", path, reason),
              "give the path of a shared library, and install the libraries that it needs");
}

/// False unless the library was compiled against Camshaft's NvInfer.h.
bool register_tensorrt_plugins(void* library) {
  const auto enroll = reinterpret_cast<bool (*)(const char*)>(dlsym(library, "camshaft_register_tensorrt_plugins"));
  link_map* opened = nullptr;
  return enroll != nullptr && dlsym(library, "camshaft_plugin") == nullptr &&
         dlinfo(library, RTLD_DI_LINKMAP, &opened) == 0 && enroll(opened->l_name);
}

const CamshaftPlugin& read_entry_point(void* library, const std::string& path) {
  const auto entry = reinterpret_cast<decltype(&camshaft_plugin)>(dlsym(library, "camshaft_plugin"));
  if (entry == nullptr) {
    for (const char* symbol : {"getCreators", "getPluginCreators", "getPluginRegistry"}) {
      if (dlsym(library, symbol) != nullptr) refuse_tensorrt_plugin(path);
    }
  }
  const CamshaftPlugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr) {
    throw Error(fmt::format("{} is not a Camshaft plugin", path),
                "make it export camshaft_plugin(), as <camshaft/plugin.h> declares it");
  }
  if (plugin->abi != CAMSHAFT_PLUGIN_ABI) {
    throw Error(fmt::format("{} was built for version {} of the plugin interface, but this Camshaft has version {}",
                            path, plugin->abi, CAMSHAFT_PLUGIN_ABI),
                "compile the plugin again with this Camshaft's headers");
  }
  return *plugin;
}

}  // namespace

void load_plugin(const std::string& path) {
  static std::mutex mutex;
  static std::set<void*> loaded;
  const std::scoped_lock lock(mutex);
  void* library = open_library(path);
  if (loaded.contains(library)) return;
  if (register_tensorrt_plugins(library)) return;
  const CamshaftPlugin& plugin = read_entry_point(library, path);
  std::vector<CustomOperator> operators;
  for (const CamshaftOperator& raw : std::span(plugin.operators, plugin.operator_count)) {
    operators.push_back(adapt_plugin_operator(raw, path));
  }
  register_custom_operators(std::move(operators));
  loaded.insert(library);
}

}  // namespace camshaft
