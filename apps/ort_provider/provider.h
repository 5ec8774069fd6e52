#pragma once

#include <camshaft/tensor.h>

#include <memory>
#include <string>

#include "fused_node.h"
#include "ort.h"
#include "provider_options.h"

namespace camshaft::ort {

/// One session's provider. It tells ONNX Runtime which nodes it takes, and builds an engine for each part of them.
class Provider : public OrtEp {
 public:
  Provider(std::string name, Device device, const OrtSessionOptions& session, Log log);

 private:
  void claim_nodes(const OrtGraph& offered, OrtEpGraphSupportInfo& claims) const;
  std::unique_ptr<FusedNode> compile(const OrtGraph& part, const OrtNode& node) const;

  const std::string name_;
  const Device device_;
  const ProviderOptions options_;
  const Log log_;
};

}  // namespace camshaft::ort
