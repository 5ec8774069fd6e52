#include "reference/host_calls.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

namespace camshaft {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, HostFunction> functions;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

void register_host_function(const std::string& callee, HostFunction function) {
  const std::scoped_lock lock(registry().mutex);
  if (!registry().functions.emplace(callee, std::move(function)).second) {
    throw Error(fmt::format("a host function named \"{}\" is already registered", callee), "choose another name");
  }
}

const HostFunction& host_function_named(const std::string& callee) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().functions.find(callee);
  if (found == registry().functions.end()) {
    throw Error(fmt::format("no host function named \"{}\" is registered", callee),
                "load the plugin that provides it, or use the release of Camshaft that built this engine");
  }
  return found->second;
}

}  // namespace camshaft
