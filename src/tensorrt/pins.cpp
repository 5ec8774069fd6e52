#include "tensorrt/pins.h"

#include "passes/node_patterns.h"

namespace camshaft::tensorrt {

bool needs_fp32(DType pinned, Precision precision) {
  if (precision == Precision::kFp32 || precision == Precision::kTf32) return false;
  if (pinned == DType::kFloat16) return precision != Precision::kFp16;
  return pinned == DType::kBFloat16 ? precision != Precision::kBf16 : pinned == DType::kFloat32;
}

std::vector<std::string> nodes_to_keep(const Model& model, const std::set<std::string>& pinned) {
  std::vector<std::string> kept;
  if (model.deferred) {  // Most of its nodes are not imported yet.
    for (const std::string& name : pinned) kept.insert(kept.end(), {name, name + "/*"});
    return kept;
  }
  for (const std::string& name : computed_nodes(*model.graph)) {
    // A function's nodes are named after its call, and a slash.
    bool is_pinned = pinned.contains(name);
    for (size_t end = name.find('/'); !is_pinned && end != std::string::npos; end = name.find('/', end + 1))
      is_pinned = pinned.contains(name.substr(0, end));
    if (is_pinned) kept.push_back(name);
  }
  return kept;
}

}  // namespace camshaft::tensorrt
