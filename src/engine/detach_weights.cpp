#include "engine/detach_weights.h"

#include <map>

#include "base/files.h"
#include "base/mappings.h"
#include "base/work.h"

namespace camshaft {
namespace {

/// The file's pages go as the copy grows, so that even one huge table is resident only once.
Tensor move_to_memory(std::string_view mapped) {
  constexpr size_t kChunkBytes = size_t{16} << 20;
  Tensor copy(DType::kUInt8, {std::ssize(mapped)});
  for (size_t offset = 0; offset < mapped.size(); offset += kChunkBytes) {
    const std::string_view chunk = mapped.substr(offset, kChunkBytes);
    count_work(std::ssize(chunk));
    chunk.copy(static_cast<char*>(copy.data()) + offset, chunk.size());
    release_mapped_pages(chunk);
  }
  return copy;
}

class Detacher {
 public:
  Tensor detached(const Tensor& tensor) {
    const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.size_bytes());
    if (!Mappings::all().holds(bytes)) return tensor;
    const auto [entry, is_new] = copies_.try_emplace({bytes.data(), bytes.size()});
    if (is_new) entry->second = move_to_memory(bytes);
    return {tensor.dtype(), tensor.shape(), entry->second.data(), entry->second.owner()};
  }

  void detach(Node& node) {
    // Attributes are constant so that a node keeps its meaning, which an equal tensor does.
    auto& attributes = const_cast<Attributes&>(node.attributes());
    for (const auto& [name, value] : attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&value)) attributes.set(name, detached(*tensor));
    }
  }

 private:
  /// By address and size, so that tied weights stay one.
  std::map<std::pair<const char*, size_t>, Tensor> copies_;
};

}  // namespace

void detach_weights(Model& model) {
  Detacher detacher;
  for_each_graph(*model.graph, [&](Graph& graph) {
    for (Node* node : graph.all_nodes()) detacher.detach(*node);
  });
  for (Port& input : model.inputs) {
    if (input.default_value) input.default_value = detacher.detached(*input.default_value);
  }
  if (!model.deferred) return;
  for (Tensor& weight : model.deferred->weights) weight = detacher.detached(weight);
}

void detach_weights(std::span<NamedTensor> weights) {
  Detacher detacher;
  for (NamedTensor& weight : weights) weight.tensor = detacher.detached(weight.tensor);
}

}  // namespace camshaft
