#pragma once

#include <camshaft/context.h>
#include <camshaft/engine.h>

#include <mutex>
#include <vector>

#include "ort.h"

namespace camshaft::ort {

/// What ONNX Runtime runs in place of one part of the model. Any number of threads may run it at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// `node` gives the order of the arguments, and `stream` is ProviderOptions::stream.
  FusedNode(Engine engine, Ort::ConstNode node, void* stream);

 private:
  void compute(Ort::KernelContext call);
  void run(Context& context, Ort::KernelContext call) const;
  Context take_context();

  const Engine engine_;
  void* const stream_;
  /// Where each of the engine's inputs and outputs is among the node's.
  std::vector<size_t> input_positions_;
  std::vector<size_t> output_positions_;
  std::mutex mutex_;
  std::vector<Context> idle_contexts_;
};

}  // namespace camshaft::ort
