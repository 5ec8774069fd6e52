#include "backends/cuda/cuda_graph.h"

#include <algorithm>

namespace camshaft::cuda {
namespace {

bool contains(const std::vector<CUgraphNode>& nodes, CUgraphNode node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

void append_with_ancestors(CUgraphNode node, const std::vector<CUgraphNode>& boundary,
                           std::vector<CUgraphNode>& nodes) {
  if (contains(boundary, node) || contains(nodes, node)) return;
  size_t count = 0;
  expect(driver().cuGraphNodeGetDependencies(node, nullptr, nullptr, &count), "read a CUDA graph");
  std::vector<CUgraphNode> dependencies(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0)
    expect(driver().cuGraphNodeGetDependencies(node, dependencies.data(), edges.data(), &count), "read a CUDA graph");
  for (CUgraphNode dependency : dependencies) append_with_ancestors(dependency, boundary, nodes);
  nodes.push_back(node);
}

}  // namespace

Owned<CUgraph> capture(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue) {
  // Relaxed, so that other threads may allocate meanwhile, and libraries may load their kernels.
  expect(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "record a CUDA graph");
  CUgraph graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (driver().cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
    throw;
  }
  expect(driver().cuStreamEndCapture(stream, &graph), "record a CUDA graph");
  return gpu.own(graph, driver().cuGraphDestroy);
}

Owned<CUgraphExec> instantiate(const Gpu& gpu, CUgraph graph) {
  CUgraphExec executable = nullptr;
  expect(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a CUDA graph");
  return gpu.own(executable, driver().cuGraphExecDestroy);
}

std::vector<CUgraphNode> capture_frontier(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  expect(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count),
         "record a CUDA graph");
  return {nodes, nodes + count};
}

void set_capture_frontier(CUstream stream, std::vector<CUgraphNode> nodes) {
  expect(driver().cuStreamUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(),
                                                    CU_STREAM_SET_CAPTURE_DEPENDENCIES),
         "record a CUDA graph");
}

std::vector<CUgraphNode> nodes_between(const std::vector<CUgraphNode>& before, const std::vector<CUgraphNode>& after) {
  std::vector<CUgraphNode> nodes;
  for (CUgraphNode node : after) append_with_ancestors(node, before, nodes);
  return nodes;
}

std::vector<double> time_on_device(const Gpu& gpu, CUstream stream, int repeats, const std::function<void()>& enqueue,
                                   const std::function<void()>& prelude) {
  std::vector<Owned<CUevent>> events(2 * static_cast<size_t>(repeats));
  for (auto& event : events) event = gpu.make_event(true);
  for (size_t i = 0; i < events.size(); i += 2) {
    if (prelude) prelude();
    expect(driver().cuEventRecord(events[i].get(), stream), "time the GPU");
    enqueue();
    expect(driver().cuEventRecord(events[i + 1].get(), stream), "time the GPU");
  }
  expect(driver().cuStreamSynchronize(stream), "run the GPU's work");
  std::vector<double> times;
  for (size_t i = 0; i < events.size(); i += 2) {
    float milliseconds = 0;
    expect(driver().cuEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()), "time the GPU");
    times.push_back(milliseconds);
  }
  return times;
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace camshaft::cuda
