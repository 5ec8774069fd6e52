#include "backends/cuda/cuda_graph.h"

#include <algorithm>
#include <optional>

namespace camshaft::cuda {
namespace {

constexpr std::string_view kBuilding = "build a CUDA graph";

bool contains(const GraphNodes& nodes, CUgraphNode node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

void append_with_ancestors(CUgraphNode node, const GraphNodes& boundary, GraphNodes& nodes) {
  if (contains(boundary, node) || contains(nodes, node)) return;
  size_t count = 0;
  expect(driver().cuGraphNodeGetDependencies_v2(node, nullptr, nullptr, &count), kBuilding);
  GraphNodes dependencies(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0)
    expect(driver().cuGraphNodeGetDependencies_v2(node, dependencies.data(), edges.data(), &count), kBuilding);
  for (CUgraphNode dependency : dependencies) append_with_ancestors(dependency, boundary, nodes);
  nodes.push_back(node);
}

std::optional<CUDA_KERNEL_NODE_PARAMS> kernel_of(CUgraphNode node) {
  CUgraphNodeType type{};
  CUDA_KERNEL_NODE_PARAMS parameters{};
  if (driver().cuGraphNodeGetType(node, &type) != CUDA_SUCCESS || type != CU_GRAPH_NODE_TYPE_KERNEL ||
      driver().cuGraphKernelNodeGetParams(node, &parameters) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return parameters;
}

CUDA_KERNEL_NODE_PARAMS describe_launch(CUfunction function, const LaunchShape& shape, void** arguments) {
  return {.func = function,
          .gridDimX = shape.blocks_x,
          .gridDimY = shape.blocks_y,
          .gridDimZ = 1,
          .blockDimX = shape.threads,
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = shape.shared_bytes,
          .kernelParams = arguments};
}

/// Gives a call's launches to its nodes, in place of running them.
class Rebinder : public Queue {
 public:
  Rebinder(const Gpu& gpu, CUgraphExec executable, const RecordedCall& recorded)
      : Queue(gpu, nullptr), executable_(executable), nodes_(recorded.nodes) {
    arranger() = recorded.arranger;
  }

  void launch(CUfunction function, const LaunchShape& shape, void** arguments) override {
    const CUDA_KERNEL_NODE_PARAMS parameters = describe_launch(function, shape, arguments);
    const auto recorded = next_ < nodes_.size() ? kernel_of(nodes_[next_]) : std::nullopt;
    is_sound_ = is_sound_ && recorded && recorded->func == parameters.func &&
                driver().cuGraphExecKernelNodeSetParams(executable_, nodes_[next_], &parameters) == CUDA_SUCCESS;
    ++next_;
  }

  bool succeeded() const { return is_sound_ && next_ == nodes_.size(); }

 private:
  CUgraphExec executable_;
  const GraphNodes& nodes_;
  size_t next_ = 0;
  bool is_sound_ = true;
};

}  // namespace

GraphBuilder::GraphBuilder(const Gpu& gpu, CUstream stream)
    : Queue(gpu, stream), gpu_(gpu), current_{.arranger = arranger()} {
  CUgraph graph = nullptr;
  expect(driver().cuGraphCreate(&graph, 0), kBuilding);
  graph_ = gpu.own(graph, [is_freed = driver_freed_graph_](CUgraph owned) {
    if (!*is_freed) driver().cuGraphDestroy(owned);
  });
}

GraphBuilder::~GraphBuilder() {
  if (recording_) end_capture();
}

/// Another thread's device-wide synchronization spoils a recording, and the driver then frees the graph, ours though it
/// is.
CUresult GraphBuilder::end_capture() {
  const auto lock = std::move(recording_);
  CUgraph graph = nullptr;
  const CUresult result = driver().cuStreamEndCapture(Queue::stream(), &graph);
  *driver_freed_graph_ = result != CUDA_SUCCESS;
  return result;
}

RecordedCall GraphBuilder::add(const TacticCall& call, const Buffers& buffers, GraphNodes after) {
  current_ = {.arranger = arranger(), .frontier = std::move(after)};
  call.enqueue(*this, buffers);
  end_recording();
  return std::move(current_);
}

CUstream GraphBuilder::stream() {
  if (!recording_) {
    auto lock = exclude_recordings();
    // Relaxed, so that other threads may allocate meanwhile, and libraries may load their kernels.
    const GraphNodes& after = current_.frontier;
    expect(driver().cuStreamBeginCaptureToGraph(Queue::stream(), graph_.get(), after.data(), nullptr, after.size(),
                                                CU_STREAM_CAPTURE_MODE_RELAXED),
           kBuilding);
    recording_ = std::move(lock);
  }
  return Queue::stream();
}

void GraphBuilder::end_recording() {
  if (!recording_) return;
  CUstreamCaptureStatus status{};
  const CUgraphNode* last = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  expect(driver().cuStreamGetCaptureInfo_v3(Queue::stream(), &status, nullptr, nullptr, &last, &edges, &count),
         kBuilding);
  GraphNodes frontier(last, last + count);
  expect(end_capture(), kBuilding);
  for (CUgraphNode node : frontier) append_with_ancestors(node, current_.frontier, current_.nodes);
  current_.frontier = std::move(frontier);
}

void GraphBuilder::launch(CUfunction function, const LaunchShape& shape, void** arguments) {
  end_recording();
  const CUDA_KERNEL_NODE_PARAMS parameters = describe_launch(function, shape, arguments);
  CUgraphNode node = nullptr;
  expect(driver().cuGraphAddKernelNode(&node, graph_.get(), nullptr, 0, &parameters), kBuilding);
  if (shape.is_cooperative) {
    const CUkernelNodeAttrValue on{.cooperative = 1};
    expect(driver().cuGraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &on), kBuilding);
    cooperative_.push_back(node);
  }
  for (CUgraphNode earlier : current_.frontier) {
    CUgraphEdgeData edge{};
    if (overlaps_launches() && kernel_of(earlier) && !shape.is_cooperative && !contains(cooperative_, earlier))
      edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    expect(driver().cuGraphAddDependencies_v2(graph_.get(), &earlier, &node, &edge, 1), kBuilding);
  }
  current_.nodes.push_back(node);
  current_.frontier = {node};
}

Owned<CUgraphExec> GraphBuilder::instantiate() const {
  CUgraphExec executable = nullptr;
  expect(driver().cuGraphInstantiateWithFlags(&executable, graph_.get(), 0), kBuilding);
  return gpu_.own(executable, driver().cuGraphExecDestroy);
}

bool rebind(const Gpu& gpu, CUgraphExec executable, const RecordedCall& recorded, const TacticCall& call,
            const Buffers& buffers) {
  Rebinder rebinder(gpu, executable, recorded);
  call.enqueue(rebinder, buffers);
  return rebinder.succeeded();
}

}  // namespace camshaft::cuda
