// Building CUDA graphs. The GPU's context is current throughout.
#pragma once

#include <vector>

#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

using GraphNodes = std::vector<CUgraphNode>;

/// One call's part of a graph.
struct RecordedCall {
  Arranger arranger;    ///< As the call found it.
  GraphNodes nodes;     ///< In the order of their launching.
  GraphNodes frontier;  ///< Those that later work must follow.
};

/// Adds our own kernels to a graph directly, and records a stream only for the length of a library's call: while any
/// stream is recording, no thread of the process may synchronize the device.
class GraphBuilder : private Queue {
 public:
  /// `stream` is one of ours, to record on.
  GraphBuilder(const Gpu& gpu, CUstream stream);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder() override;

  RecordedCall add(const TacticCall& call, const Buffers& buffers, GraphNodes after);
  const Owned<CUgraph>& graph() const { return graph_; }
  Owned<CUgraphExec> instantiate() const;

 private:
  CUstream stream() override;
  void launch(CUfunction function, const LaunchShape& shape, void** arguments) override;
  void end_recording();
  CUresult end_capture();

  const Gpu& gpu_;
  std::shared_ptr<bool> driver_freed_graph_ = std::make_shared<bool>(false);
  Owned<CUgraph> graph_;
  RecordedCall current_;
  GraphNodes cooperative_;                            ///< They overlap no other launch.
  std::unique_lock<std::recursive_mutex> recording_;  ///< Held while the stream records.
};

/// Gives a call that uses no library other buffers in an instantiated graph. False if the call then launches something
/// else, after which the graph must not be used.
bool rebind(const Gpu& gpu, CUgraphExec executable, const RecordedCall& recorded, const TacticCall& call,
            const Buffers& buffers);

}  // namespace camshaft::cuda
