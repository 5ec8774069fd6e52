// Turns a network's layers into ONNX nodes, and imports those as it goes, so that every tensor's type is known.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "onnx/scope.h"
#include "tensorrt/network.h"

namespace camshaft::tensorrt {

/// The version of the nodes that added layers become.
inline constexpr int kLayerOpset = 21;

class Lowering {
 public:
  /// What the nodes are for. The default serves questions about types.
  struct Target {
    int64_t max_batch = 0;  ///< Of an implicit batch. With 1, it is fixed.
    /// Only for a build, which configures and serializes the plugins.
    const std::vector<Profile>* profiles = nullptr;
    bool is_on_gpu = false;
    /// What tensors are called in the nodes, where not by their own names.
    std::unordered_map<const NetworkTensor*, std::string> names;
  };
  /// What an added layer becomes.
  struct Fragment {
    std::vector<NodeSyntax> nodes;
    std::vector<NamedTensor> initializers;
  };

  Lowering(const Network& network, Target target) : network_(network), target_(std::move(target)) {}

  const Network& network() const { return network_; }
  const Target& target() const { return target_; }
  Region& region() { return region_; }
  const std::string& name_of(const NetworkTensor& tensor) const;
  /// An input's type, with the implicit batch.
  TypeSyntax type_of_input(const NetworkTensor& input) const;

  /// Null if it is not a plain tensor, or its rank shows only in a run.
  Value value_of(const NetworkTensor& tensor);
  const Fragment& fragment_of(const Layer& layer);
  bool decides_an_extent(const NetworkTensor& tensor);
  /// For a layer that has changed.
  void forget(const Layer& layer);

 private:
  struct Lowered {
    OnnxValues outputs;
    Fragment fragment;
  };

  OnnxValue find(const NetworkTensor& tensor);
  OnnxValue declare(const NetworkTensor& source);
  const Lowered& lowered(const Layer& layer);
  OnnxValues import_parsed(const Layer& layer);

  const Network& network_;
  const Target target_;
  Region region_;
  std::unordered_map<std::string, Dim> symbols_;
  std::unordered_map<const NetworkTensor*, OnnxValue> sources_;
  std::unordered_map<const Layer*, Lowered> layers_;
};

/// The tensors whose types must be known before the layer's outputs have theirs.
std::vector<const NetworkTensor*> tensors_read_by(const Network& network, const Layer& layer);

}  // namespace camshaft::tensorrt
