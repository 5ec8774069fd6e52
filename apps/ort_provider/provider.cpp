#include "provider.h"

#include <camshaft/load_plugin.h>
#include <camshaft/system.h>
#include <fmt/format.h>

#include <cctype>
#include <numeric>

#include "engine_cache.h"
#include "partition.h"

namespace camshaft::ort {
namespace {

/// ONNX Runtime files a provider's options among the session's, under "ep.<its name in lower case>.".
std::map<std::string, std::string> options_for(std::string name, const OrtSessionOptions& session) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  const std::string prefix = fmt::format("ep.{}.", name);
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(prefix)) options[key.substr(prefix.size())] = value;
  }
  return options;
}

bool has_provider(const OrtNode* node) {
  const char* name = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &name));
  return name != nullptr && *name != '\0';
}

}  // namespace

Provider::Provider(std::string name, Device device, const OrtSessionOptions& session, Log log)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      name_(std::move(name)),
      device_(device),
      options_(read_provider_options(options_for(name_, session))),
      log_(log) {
  for (const std::string& remark : options_.remarks) log_.warn(remark);
  for (const std::string& path : options_.plugins) load_plugin(path);

  GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name_.c_str(); };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim_nodes(*graph, *claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** parts, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** results,
               OrtNode** /*context_nodes*/) noexcept {
    return guarded([&] {
      std::vector<std::unique_ptr<FusedNode>> compiled(count);
      for (size_t i = 0; i < count; ++i) compiled[i] = static_cast<Provider*>(self)->compile(*parts[i], *nodes[i]);
      for (size_t i = 0; i < count; ++i) results[i] = compiled[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
}

void Provider::claim_nodes(const OrtGraph& offered, OrtEpGraphSupportInfo& claims) const {
  const Ort::ConstGraph source(&offered);
  // The bodies of If, Loop and Scan are offered first. Claiming in them would spoil taking those nodes whole.
  if (source.GetParentNode() != nullptr) return;

  const std::vector<Ort::ConstNode> nodes = source.GetNodes();
  HostGraph graph = read_graph(offered);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (has_provider(nodes[i])) graph.nodes[i].obstacle = "an earlier provider has it";
  }
  const std::vector<Part> parts = partition(graph, options_);
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const Part& part : parts) {
    std::vector<const OrtNode*> members;
    for (const size_t index : part) members.push_back(nodes[index]);
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&claims, members.data(), members.size(), &fusion));
  }
  for (const auto& [node, reads, obstacle] : graph.nodes) {
    if (obstacle.empty()) continue;
    log_.inform(fmt::format("leaving \"{}\" ({}) to other providers: {}", node.name, node.op_type, obstacle));
  }
}

std::unique_ptr<FusedNode> Provider::compile(const OrtGraph& part, const OrtNode& node) const {
  const HostGraph graph = read_graph(part);
  Part all(graph.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  log_.inform(fmt::format("running {} nodes as one engine on {}", all.size(), to_string(device_)));
  const auto warn = [&](const std::string& message) { log_.warn(message); };
  return std::make_unique<FusedNode>(load_or_build(model_of(graph, all), device_, options_, warn),
                                     Ort::ConstNode(&node), options_.stream);
}

}  // namespace camshaft::ort
